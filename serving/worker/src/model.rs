//! What kind of model a folder holds, and loading it as that.

use std::{fs::File, io::Read, path::Path, thread};

use anser_tensor::{Execution, Provider, Signature, Tensor, probe};

use crate::{embedder::Embedder, engine::Engine, task::Task, tokens, xgboost::Xgboost};

const MAX_LABELS_BYTES: u64 = 512 << 10;

/// Errors are sentences for the model's owner.
pub trait Model: Send {
    fn signature(&self) -> &Signature;

    /// An embedding model returns one tensor more than its signature has: the tokens in each row.
    fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String>;
}

impl probe::Subject for Box<dyn Model> {
    async fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        (**self).run(inputs)
    }
}

pub struct Engines {
    pub onnx: Engine,
    pub xgboost: Xgboost,
}

impl Engines {
    /// Loads `file`, a path within `folder`. Returns the signature that the gateway is to show.
    pub fn load(
        &self,
        folder: &Path,
        file: &Path,
        execution: Execution,
    ) -> Result<(Signature, Box<dyn Model>), String> {
        let model: Box<dyn Model> = if anser_tensor::frame::is_xgboost(file) {
            if execution.provider != Provider::Cpu {
                return Err("XGBoost models run only on the CPU".into());
            }
            Box::new(self.xgboost.load(&folder.join(file), execution.threads)?)
        } else {
            // Both take long, and a request may be waiting.
            let (onnx, tokenizer) = thread::scope(|scope| {
                let has_one = folder.join(tokens::TOKENIZER).is_file();
                let read = || thread::Builder::new().spawn_scoped(scope, || tokens::read_tokenizer(folder));
                let reading =
                    has_one.then(read).transpose().map_err(|error| format!("cannot start a thread: {error}"))?;
                Ok::<_, String>((self.onnx.load(folder, file, execution)?, reading.and_then(|it| it.join().ok())))
            })?;
            match (Task::read(folder)?, tokenizer) {
                (Some(task), tokenizer) => task.around(onnx, tokenizer.transpose()?)?,
                (None, Some(tokenizer)) if Embedder::suits(onnx.signature()) => {
                    Box::new(Embedder::new(folder, onnx, tokenizer?)?)
                }
                _ => Box::new(onnx),
            }
        };
        let mut signature = model.signature().clone();
        if let Some(labels) = read_text(folder, &file.with_file_name("labels.txt"), MAX_LABELS_BYTES)? {
            signature.labels = labels
                .trim_end()
                .replace("\r\n", "\n")
                .split_terminator(['\r', '\n'])
                .map(|label| label.trim().to_owned())
                .collect();
        }
        Ok((signature, model))
    }
}

/// One of the model's small files, if it has it.
pub fn read_text(folder: &Path, name: &Path, limit: u64) -> Result<Option<String>, String> {
    let Ok(file) = File::open(folder.join(name)) else { return Ok(None) };
    let (mut bytes, name) = (Vec::new(), name.display());
    file.take(limit + 1).read_to_end(&mut bytes).map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(format!("{name} is over the limit of {limit} bytes"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(Some(text.into_owned())),
        _ => Err(format!("{name} is not UTF-8 text")),
    }
}
