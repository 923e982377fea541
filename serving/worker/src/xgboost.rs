//! XGBoost's own JSON and UBJSON models, through its C library.
#![expect(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    path::{Path, PathBuf},
    ptr,
    sync::{Arc, OnceLock},
};

use anser_tensor::{Datatype, Dim, Signature, Tensor, TensorSpec, frame::XGBOOST_LIBRARY};

use crate::model::Model;

type Handle = *mut c_void;

/// As `Booster.predict` does it, with every tree, and with the shape always `[rows, outputs]`.
const PREDICTION: &CStr =
    cr#"{"type":0,"training":false,"iteration_begin":0,"iteration_end":0,"strict_shape":true,"missing":NaN,"cache_id":0}"#;
const MAX_FEATURES: u64 = 1 << 24;

/// The functions of `xgboost/c_api.h` that are used. Each returns 0, or leaves a message for `last_error`.
struct Api {
    last_error: unsafe extern "C" fn() -> *const c_char,
    create: unsafe extern "C" fn(*const Handle, u64, *mut Handle) -> c_int,
    free: unsafe extern "C" fn(Handle) -> c_int,
    load: unsafe extern "C" fn(Handle, *const u8, u64) -> c_int,
    set: unsafe extern "C" fn(Handle, *const c_char, *const c_char) -> c_int,
    features: unsafe extern "C" fn(Handle, *mut u64) -> c_int,
    predict: unsafe extern "C" fn(
        Handle,
        *const c_char,
        *const c_char,
        Handle,
        *mut *const u64,
        *mut u64,
        *mut *const f32,
    ) -> c_int,
    create_matrix: unsafe extern "C" fn(*const f32, u64, u64, f32, *mut Handle, c_int) -> c_int,
    free_matrix: unsafe extern "C" fn(Handle) -> c_int,
    predict_matrix:
        unsafe extern "C" fn(Handle, Handle, *const c_char, *mut *const u64, *mut u64, *mut *const f32) -> c_int,
    _library: libloading::Library,
}

impl Api {
    fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the library is the operator's, the types are those of its header, and it is kept with its functions.
        unsafe {
            let library = libloading::Library::new(path)?;
            Ok(Self {
                last_error: *library.get("XGBGetLastError")?,
                create: *library.get("XGBoosterCreate")?,
                free: *library.get("XGBoosterFree")?,
                load: *library.get("XGBoosterLoadModelFromBuffer")?,
                set: *library.get("XGBoosterSetParam")?,
                features: *library.get("XGBoosterGetNumFeature")?,
                predict: *library.get("XGBoosterPredictFromDense")?,
                create_matrix: *library.get("XGDMatrixCreateFromMat_omp")?,
                free_matrix: *library.get("XGDMatrixFree")?,
                predict_matrix: *library.get("XGBoosterPredictFromDMatrix")?,
                _library: library,
            })
        }
    }

    fn check(&self, status: c_int) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns this thread's last message, which is never null.
        let message = unsafe { CStr::from_ptr((self.last_error)()) }.to_string_lossy();
        // The message starts with a time and a place in the source, and ends with a stack trace.
        let message = message.split("Stack trace").next().unwrap_or_default();
        Err(format!("XGBoost: {}", message.split_once(": ").map_or(message, |(_, rest)| rest).trim()))
    }
}

/// The library is opened for the first model that needs it, as most workers never do.
pub struct Xgboost {
    folder: PathBuf,
    threads: usize,
    api: OnceLock<Arc<Api>>,
}

impl Xgboost {
    pub fn new(folder: PathBuf, threads: usize) -> Self {
        Self { folder, threads, api: OnceLock::new() }
    }

    fn api(&self) -> Result<Arc<Api>, String> {
        if let Some(api) = self.api.get() {
            return Ok(Arc::clone(api));
        }
        let api =
            Api::open(&self.folder.join(XGBOOST_LIBRARY)).map_err(|error| format!("cannot load XGBoost: {error}"))?;
        Ok(Arc::clone(self.api.get_or_init(|| Arc::new(api))))
    }

    pub fn load(&self, file: &Path, threads: Option<usize>) -> Result<Booster, String> {
        let bytes = std::fs::read(file).map_err(|error| format!("cannot read the model: {error}"))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
        let (api, threads) =
            (self.api()?, CString::new(threads.unwrap_or(self.threads).to_string()).unwrap_or_default());
        let (mut booster, mut features) =
            (Booster { api, handle: ptr::null_mut(), in_place: true, signature: Signature::default() }, 0);
        // SAFETY: every pointer is to a live value, and the handle is used only once it has been created.
        unsafe {
            let api = &booster.api;
            api.check((api.create)(ptr::null(), 0, &raw mut booster.handle))?;
            api.check((api.load)(booster.handle, bytes.as_ptr(), bytes.len() as u64))?;
            api.check((api.set)(booster.handle, c"nthread".as_ptr(), threads.as_ptr()))?;
            // The model may have been trained on a GPU.
            api.check((api.set)(booster.handle, c"device".as_ptr(), c"cpu".as_ptr()))?;
            api.check((api.features)(booster.handle, &raw mut features))?;
        }
        if !(1..=MAX_FEATURES).contains(&features) {
            return Err(format!("the model has {features} features; it must have 1 to {MAX_FEATURES}"));
        }
        let row = vec![0.0; features as usize];
        booster.in_place = booster.predict(&row, 1).is_ok();
        let outputs = booster.predict(&row, 1)?.len() / size_of::<f32>();
        let spec = |name: &str, width: Option<usize>| {
            let dims = [Dim::Variable("rows".into())].into_iter().chain(width.map(Dim::Fixed)).collect();
            vec![TensorSpec { name: name.into(), datatype: Datatype::Fp32, dims: Some(dims) }]
        };
        booster.signature.inputs = spec("input", Some(features as usize));
        booster.signature.outputs = spec("output", Some(outputs).filter(|&outputs| outputs != 1));
        Ok(booster)
    }
}

pub struct Booster {
    api: Arc<Api>,
    handle: Handle,
    /// Trees read the caller's array. A linear model needs it copied into a `DMatrix`.
    in_place: bool,
    signature: Signature,
}

// SAFETY: a booster is not tied to the thread that made it.
unsafe impl Send for Booster {}

impl Booster {
    fn predict(&mut self, values: &[f32], rows: usize) -> Result<Vec<u8>, String> {
        if rows == 0 {
            return Ok(Vec::new());
        }
        let (address, columns) = (values.as_ptr().expose_provenance(), values.len() / rows);
        let array = format!(r#"{{"data":[{address},true],"shape":[{rows},{columns}],"typestr":"<f4","version":3}}"#);
        let array = CString::new(array).unwrap_or_default();
        let (api, mut shape, mut rank, mut result) = (&self.api, ptr::null(), 0, ptr::null());
        let (to_shape, to_rank, to_result) = (&raw mut shape, &raw mut rank, &raw mut result);
        // SAFETY: `array` and the matrix describe `values`. The results are the library's, and are valid
        // until this thread's next prediction.
        unsafe {
            let mut matrix = ptr::null_mut();
            if self.in_place {
                api.check((api.predict)(
                    self.handle,
                    array.as_ptr(),
                    PREDICTION.as_ptr(),
                    matrix,
                    to_shape,
                    to_rank,
                    to_result,
                ))?;
            } else {
                api.check((api.create_matrix)(
                    values.as_ptr(),
                    rows as u64,
                    columns as u64,
                    f32::NAN,
                    &raw mut matrix,
                    1,
                ))?;
                let predicted = api.check((api.predict_matrix)(
                    self.handle,
                    matrix,
                    PREDICTION.as_ptr(),
                    to_shape,
                    to_rank,
                    to_result,
                ));
                (api.free_matrix)(matrix);
                predicted?;
            }
            let count: u64 = std::slice::from_raw_parts(shape, rank as usize).iter().product();
            Ok(std::slice::from_raw_parts(result.cast(), count as usize * size_of::<f32>()).to_vec())
        }
    }
}

impl Model for Booster {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let [input] = inputs else { return Err("the model has one input".into()) };
        let rows = input.shape().first().copied().unwrap_or(0);
        // Copied because a frame's bytes are not aligned.
        let values: Vec<_> = input.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let width = self.signature.outputs[0].wire_shape().get(1).map(|&width| width as usize);
        let output =
            Tensor::new(Datatype::Fp32, [rows].into_iter().chain(width).collect(), self.predict(&values, rows)?.into());
        Ok(vec![output.map_err(|error| format!("output 'output' {error}"))?])
    }
}

impl Drop for Booster {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the library refuses a null one.
        unsafe { (self.api.free)(self.handle) };
    }
}
