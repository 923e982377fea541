//! What runs a version, as told by its files' names. Their contents are for a worker or a sandbox alone to read.

use anser_base::{Code, Result};
use serde::{Deserialize, Serialize};

use crate::{ModelFile, NewProgram, Preset};

pub const HANDLER_FILE: &str = "handler.py";
/// In the order in which they are looked for, after ONNX's and XGBoost's.
pub const FRAMEWORK_ENDINGS: [(Engine, &[&str]); 7] = [
    (Engine::Pytorch, &[".pt2"]),
    (Engine::Tensorflow, &["saved_model.pb"]),
    (Engine::Paddle, &[".pdiparams"]),
    (Engine::Caffe, &[".caffemodel"]),
    (Engine::Joblib, &[".joblib", ".pkl", ".pickle"]),
    (Engine::Torchscript, &[".pt", ".pth", ".ts", ".torchscript"]),
    (Engine::OpenAi, &[".gguf"]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    Onnx,
    Xgboost,
    Python,
    Pytorch,
    Torchscript,
    Tensorflow,
    Paddle,
    Joblib,
    Caffe,
    Server,
    OpenAi,
}

impl Engine {
    pub fn runs_code(self) -> bool {
        !matches!(self, Self::Onnx | Self::Xgboost)
    }

    pub fn is_server(self) -> bool {
        matches!(self, Self::Server | Self::OpenAi)
    }

    pub(crate) fn of_plain(main_file: &std::path::Path) -> Self {
        if anser_tensor::frame::is_xgboost(main_file) { Self::Xgboost } else { Self::Onnx }
    }

    /// What it needs if an upload has no list of its own, and the GiB of disk for that.
    pub(crate) fn requirements(self) -> Option<(&'static str, u64)> {
        match self {
            Self::Pytorch | Self::Torchscript => Some(("torch\n", 15)),
            Self::Tensorflow => Some(("tensorflow\n", 5)),
            Self::Paddle => Some(("paddlepaddle\nsetuptools\n", 3)),
            Self::Joblib => Some(("scikit-learn\njoblib\npandas\n", 2)),
            // Version 5 has no reader for Caffe.
            Self::Caffe => Some(("opencv-python-headless<5\n", 1)),
            _ => None,
        }
    }
}

/// The engine, and the file that it is to open. A server may have none.
pub(crate) fn identify(files: &[ModelFile], program: &NewProgram) -> Result<(Engine, String)> {
    let paths = || files.iter().map(|file| file.path.as_str());
    let named = |name: &str| paths().filter(|path| path.eq_ignore_ascii_case(name)).collect();
    let ending = |ends: &[&str]| -> Vec<_> {
        let has_one = |path: &&str| ends.iter().any(|end| path.to_ascii_lowercase().ends_with(end));
        paths().filter(has_one).filter(|path| !is_part_of_gguf(path)).collect()
    };
    if program.is_server() {
        let speaks_openai = program.preset.is_some() || program.speaks_openai == Some(true);
        let models = if program.preset == Some(Preset::LlamaCpp) { ending(&[".gguf"]) } else { Vec::new() };
        return Ok((if speaks_openai { Engine::OpenAi } else { Engine::Server }, one_of(&models)?.into()));
    }
    // PaddlePaddle has the same name for its graph.
    let trees = if ending(&[".pdiparams"]).is_empty() { named("model.json") } else { Vec::new() };
    let plain = [named("model.onnx"), named("onnx/model.onnx"), ending(&[".onnx"]), ending(&[".ubj"]), trees];
    let choices = [(Some(Engine::Python), named(HANDLER_FILE))].into_iter().chain(plain.map(|paths| (None, paths)));
    let choices = choices.chain(FRAMEWORK_ENDINGS.map(|(engine, ends)| (Some(engine), ending(ends))));
    let only = paths().filter(|path| files.len() == 1 && !path.ends_with(".py")).collect();
    let (engine, found) = choices.chain([(None, only)]).find(|(_, it)| !it.is_empty()).ok_or_else(|| {
        Code::InvalidRequest.because(
            "the upload holds no .onnx file, no .ubj file and no model.json, nor a handler.py or a file of another framework",
        )
    })?;
    one_of(&found).map(|path| (engine.unwrap_or_else(|| Engine::of_plain(path.as_ref())), path.into()))
}

fn one_of<'a>(paths: &[&'a str]) -> Result<&'a str> {
    let [first, second, ..] = paths else { return Ok(paths.first().copied().unwrap_or_default()) };
    Err(Code::InvalidRequest.because(format!(
        "the upload holds several models, such as '{first}' and '{second}'; send one, or name the main one model.onnx"
    )))
}

/// A projector for pictures, or a shard after the first, which llama.cpp finds by itself.
fn is_part_of_gguf(path: &str) -> bool {
    path.ends_with(".gguf") && (path.contains("mmproj") || path.contains("-of-0") && !path.contains("-00001-of-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_the_files_choose_the_engine() {
        let found = |names: &str| {
            let file = |path: &str| ModelFile { path: path.into(), size_bytes: 1, sha256: String::new() };
            let found = identify(&names.split(' ').map(file).collect::<Vec<_>>(), &NewProgram::default());
            found.map_or_else(|error| error.message, |(engine, main)| format!("{engine} {main}"))
        };
        for (names, expected) in [
            ("model.onnx handler.py w.pt", "python handler.py"),
            ("best.onnx best.pt", "onnx best.onnx"),
            ("model.json scaler.pkl", "xgboost model.json"),
            ("anything", "onnx anything"),
            ("trees.json", "xgboost trees.json"),
            ("model.json model.pdiparams", "paddle model.pdiparams"),
            ("1/saved_model.pb 1/variables/variables.index", "tensorflow 1/saved_model.pb"),
            ("NET.PT labels.txt", "torchscript NET.PT"),
            ("m-00001-of-00002.gguf m-00002-of-00002.gguf mmproj.gguf", "openai m-00001-of-00002.gguf"),
        ] {
            assert_eq!(found(names), expected);
        }
        assert!(found("a.pkl b.joblib").contains("several models") && found("a.txt b.txt").contains("handler.py"));
        assert!(found("app.py").contains("nor a handler.py"));
    }
}
