//! Opening an ONNX model on the execution provider that was asked for, or not at all.

use std::{
    ffi::CStr,
    path::{Path, PathBuf},
    ptr,
};

use anser_tensor::{
    Execution, Precision, Provider,
    frame::{OPENVINO_LIBRARY, WorkerConfig},
};
use ort::{
    AsPointer, Error, Result,
    environment::Environment,
    ep,
    logging::LogLevel,
    memory::DeviceType,
    session::{Session, builder::SessionBuilder},
};
use parking_lot::Mutex;
use serde_json::json;

use crate::quantise;

const OPENVINO: &str = "OpenVINOExecutionProvider";

pub struct Providers {
    environment: Environment,
    threads: usize,
    /// OpenVINO's plug-in, until the first model that needs it has had it registered.
    unregistered: Mutex<Option<PathBuf>>,
}

impl Providers {
    pub fn new(environment: Environment, config: &WorkerConfig) -> Self {
        let unregistered = Mutex::new(Some(config.openvino.join(OPENVINO_LIBRARY)));
        Self { environment, threads: config.engine_threads, unregistered }
    }

    pub fn open(&self, path: &Path, execution: Execution) -> Result<Session> {
        let mut builder = Session::builder(&self.environment)?.with_log_level(LogLevel::Fatal)?;
        if let Some(threads) = execution.threads {
            builder =
                builder.with_independent_thread_pool()?.with_intra_threads(threads)?.with_intra_op_spinning(false)?;
        }
        builder = self.with_provider(builder, execution)?;
        let session = match execution.precision {
            Precision::Original => builder.commit_from_file(path)?,
            Precision::Int8 => {
                let model = quantise::to_int8(&std::fs::read(path).map_err(Error::wrap)?).map_err(Error::new)?;
                let folder = path.parent().unwrap_or(path).to_string_lossy();
                let key = "session.model_external_initializers_file_folder_path";
                builder.with_config_entry(key, folder)?.commit_from_memory(&model)?
            }
        };
        // The engine gives the CPU whatever a provider does not take, even if that is everything.
        if execution.provider != Provider::Cpu && !runs_a_part(&session, execution.provider)? {
            return Err(Error::new(format!("{} can run none of the model's operators", execution.provider)));
        }
        Ok(session)
    }

    fn with_provider(&self, builder: SessionBuilder, execution: Execution) -> Result<SessionBuilder> {
        // An arena never returns memory, so one large request would starve the tenant's other models.
        let cpu = ep::CPU::default().with_arena_allocator(false).build();
        // TF32, which is on by default, would change the answers.
        let cuda = || ep::CUDA::default().with_tf32(false).build();
        let (builder, providers) = match execution.provider {
            Provider::Cpu => (builder, vec![cpu]),
            Provider::OpenVino => (self.with_openvino(builder, execution)?, vec![cpu]),
            Provider::Cuda => (builder, vec![cuda(), cpu]),
            Provider::TensorRt => (builder, vec![ep::TensorRT::default().build(), cuda(), cpu]),
        };
        let providers: Vec<_> = providers.into_iter().map(|provider| provider.error_on_failure()).collect();
        let record = if execution.provider == Provider::Cpu { "0" } else { "1" };
        let builder = builder.with_config_entry("session.record_ep_graph_assignment_info", record)?;
        // The message starts with places in the engine's source and on the server, and ends with the cause.
        let unavailable = |error: Error<_>| {
            let cause = error.message().rsplit("with error: ").next().unwrap_or_default();
            Error::new(format!("{} cannot start: {cause}", execution.provider))
        };
        builder.with_execution_providers(providers).map_err(unavailable)
    }

    fn with_openvino(&self, builder: SessionBuilder, execution: Execution) -> Result<SessionBuilder> {
        let mut unregistered = self.unregistered.lock();
        if let Some(library) = &*unregistered {
            self.environment.register_ep_library("openvino", library).map_err(|error| {
                Error::new(error.message().replace(&*library.to_string_lossy(), "OpenVINO's plug-in"))
            })?;
            *unregistered = None;
        }
        let mut devices = self.environment.devices();
        let device =
            devices.find(|it| it.ep().is_ok_and(|ep| ep == OPENVINO) && it.hardware_device().ty() == DeviceType::CPU);
        let device = device.ok_or_else(|| Error::new("OpenVINO runs only on Intel's processors"))?;
        // Left to itself it would use 16-bit floats where it can, and pin its threads to cores that tenants share.
        let config = json!({"CPU": {
            "INFERENCE_NUM_THREADS": execution.threads.unwrap_or(self.threads).to_string(),
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": "NO",
        }});
        Ok(builder.with_devices([device], Some(&[(format!("{OPENVINO}.load_config"), config.to_string())]))?)
    }
}

#[expect(unsafe_code)]
fn runs_a_part(session: &Session, provider: Provider) -> Result<bool> {
    let (api, mut parts, mut count) = (ort::api(), ptr::null(), 0);
    // SAFETY: the session owns the parts and their names, and outlives this call.
    unsafe {
        Error::result_from_status((api.Session_GetEpGraphAssignmentInfo)(
            session.ptr(),
            &raw mut parts,
            &raw mut count,
        ))?;
        for index in 0..count {
            let mut name = ptr::null();
            Error::result_from_status((api.EpAssignedSubgraph_GetEpName)(*parts.add(index), &raw mut name))?;
            if CStr::from_ptr(name).to_string_lossy().eq_ignore_ascii_case(&format!("{provider}ExecutionProvider")) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
