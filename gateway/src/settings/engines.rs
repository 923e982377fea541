//! Where the engines' libraries are: as the settings say, or installed with this program, or else in the user's cache.

use std::path::{Path, PathBuf};

use anser_serving::runtime::{ONNX_RUNTIME, ONNX_RUNTIME_GPU, OPENVINO, Python, Wheel, XGBOOST};
use anyhow::{Context, Result, anyhow};

#[derive(Debug, Clone, clap::Args)]
pub struct Engines {
    /// ONNX Runtime's shared library, instead of fetching it with pip
    #[arg(long, env = "ANSER_ONNXRUNTIME_LIBRARY", value_name = "FILE")]
    onnxruntime_library: Option<PathBuf>,

    /// The same for its build for GPUs, with its providers' libraries beside it
    #[arg(long, env = "ANSER_ONNXRUNTIME_GPU_LIBRARY", value_name = "FILE")]
    onnxruntime_gpu_library: Option<PathBuf>,

    /// A folder that holds XGBoost's unpacked wheel, instead of fetching that with pip
    #[arg(long, env = "ANSER_XGBOOST_DIR", value_name = "DIR")]
    xgboost_dir: Option<PathBuf>,

    /// The same for OpenVINO's plug-in
    #[arg(long, env = "ANSER_OPENVINO_DIR", value_name = "DIR")]
    openvino_dir: Option<PathBuf>,

    /// The folder for NumPy's wheels, which Python models get if their system has none
    #[arg(long, env = "ANSER_NUMPY_DIR", value_name = "DIR")]
    numpy_dir: Option<PathBuf>,
}

impl Engines {
    pub fn onnxruntime(&self) -> Result<PathBuf> {
        library(&ONNX_RUNTIME, "onnxruntime_library", self.own_onnxruntime())
    }

    pub fn onnxruntime_gpu(&self) -> Result<PathBuf> {
        let named = self.onnxruntime_gpu_library.clone().or_else(|| packaged("gpu/libonnxruntime.so"));
        library(&ONNX_RUNTIME_GPU, "onnxruntime_gpu_library", named)
    }

    fn own_onnxruntime(&self) -> Option<PathBuf> {
        self.onnxruntime_library.clone().or_else(|| packaged("libonnxruntime.so"))
    }

    pub fn xgboost_dir(&self, data_dir: &Path) -> Result<PathBuf> {
        self.folder(&XGBOOST, "xgboost_dir", self.xgboost_dir.clone().or_else(|| packaged("xgboost")), data_dir)
    }

    pub fn openvino_dir(&self, data_dir: &Path) -> Result<PathBuf> {
        self.folder(&OPENVINO, "openvino_dir", self.openvino_dir.clone().or_else(|| packaged("openvino")), data_dir)
    }

    pub fn numpy_dir(&self, data_dir: &Path) -> Result<PathBuf> {
        match self.numpy_dir.clone().or_else(|| packaged("numpy")) {
            Some(named) => existing("numpy_dir", &named),
            None => Ok(self.cache_or(data_dir)?.join("numpy")),
        }
    }

    /// For a version of Python such as "3.11".
    pub fn fetch_numpy(&self, data_dir: &Path, python: &str) -> Result<PathBuf> {
        let minor =
            python.strip_prefix("3.").and_then(|minor| minor.parse().ok()).context("name a Python such as 3.11")?;
        let python = Python { minor, machine: std::env::consts::ARCH.into(), musl: false };
        python.numpy_in(&self.numpy_dir(data_dir)?).map_err(|error| anyhow!("cannot fetch NumPy: {error}"))
    }

    /// A site that brings its own ONNX Runtime may have no home folder, and expects no cache.
    fn cache_or(&self, data_dir: &Path) -> Result<PathBuf> {
        if self.own_onnxruntime().is_some() { Ok(std::path::absolute(data_dir)?) } else { cache() }
    }

    pub fn fetch_xgboost(&self, data_dir: &Path) -> Result<PathBuf> {
        fill(&XGBOOST, self.xgboost_dir(data_dir)?)
    }

    pub fn fetch_openvino(&self, data_dir: &Path) -> Result<PathBuf> {
        fill(&OPENVINO, self.openvino_dir(data_dir)?)
    }

    /// Where an engine is or will be. The folder is made now, as a worker can be granted only what exists.
    fn folder(&self, wheel: &Wheel, setting: &str, named: Option<PathBuf>, data_dir: &Path) -> Result<PathBuf> {
        if let Some(named) = named {
            return existing(setting, &named);
        }
        let folder = wheel.folder_in(&self.cache_or(data_dir)?);
        // Without a cache to write to, everything but this engine still works.
        let _ = std::fs::create_dir_all(&folder);
        Ok(folder)
    }
}

/// The library that was named, or else the one in the cache, fetched if need be.
fn library(wheel: &Wheel, setting: &str, named: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(named) = named {
        return existing(setting, &named);
    }
    let fetched = wheel.ensure_in(&wheel.folder_in(&cache()?));
    fetched.map_err(|error| {
        anyhow!("cannot fetch {}: {error}. To use a library that you have, set {setting}", wheel.title())
    })
}

/// What the packages put in `lib/anser`, beside the folder of this program.
fn packaged(name: &str) -> Option<PathBuf> {
    let path = std::env::current_exe().ok()?.parent()?.with_file_name("lib").join("anser").join(name);
    (path.is_file() || path.read_dir().ok()?.next().is_some()).then_some(path)
}

fn fill(wheel: &Wheel, folder: PathBuf) -> Result<PathBuf> {
    wheel.ensure_in(&folder).map_err(|error| anyhow!("cannot fetch {}: {error}", wheel.title()))?;
    Ok(folder)
}

fn existing(setting: &str, path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("{setting}: {}", path.display()))
}

fn cache() -> Result<PathBuf> {
    Ok(dirs::cache_dir().context("there is no home folder")?.join("anser"))
}
