//! ONNX Runtime, in terms of our tensors. Errors are sentences for the model's owner.

use std::path::Path;

use anser_tensor::{
    Datatype, Dim, Execution, Signature, Tensor, TensorSpec,
    frame::{MAX_TENSORS, WorkerConfig},
    push_string,
};
use ort::{
    environment::{EnvironmentBuilder, GlobalThreadPoolOptions},
    logging::LogLevel,
    memory::Allocator,
    session::{Session, SessionInputValue},
    value::{DynTensor, DynTensorValueType, DynValue, Outlet, TensorElementType, ValueType},
};

use crate::{model::Model, onnx::Outline, providers::Providers, zip_map::Classes};

const DATATYPES: [(Datatype, TensorElementType); 14] = [
    (Datatype::Fp32, TensorElementType::Float32),
    (Datatype::Int64, TensorElementType::Int64),
    (Datatype::Bool, TensorElementType::Bool),
    (Datatype::Uint8, TensorElementType::Uint8),
    (Datatype::Uint16, TensorElementType::Uint16),
    (Datatype::Uint32, TensorElementType::Uint32),
    (Datatype::Uint64, TensorElementType::Uint64),
    (Datatype::Int8, TensorElementType::Int8),
    (Datatype::Int16, TensorElementType::Int16),
    (Datatype::Int32, TensorElementType::Int32),
    (Datatype::Fp16, TensorElementType::Float16),
    (Datatype::Bf16, TensorElementType::Bfloat16),
    (Datatype::Fp64, TensorElementType::Float64),
    (Datatype::Bytes, TensorElementType::String),
];

/// The runtime's library, mapped but not started.
pub struct Library(EnvironmentBuilder);

impl Library {
    pub fn open(path: &Path) -> Result<Self, String> {
        ort::init_from(path).map(Self).map_err(|error| format!("cannot load ONNX Runtime: {error}"))
    }

    pub fn start(self, config: &WorkerConfig) -> Result<Engine, String> {
        let start = || {
            // One pool for all models keeps an idle model free of threads. Spinning would burn neighbours' time.
            let pool = GlobalThreadPoolOptions::default().with_intra_threads(config.engine_threads)?;
            let pool = pool.with_inter_threads(1)?.with_spin_control(false)?;
            self.0.with_telemetry(false).with_global_thread_pool(pool).build()
        };
        let environment = start().map_err(|error| format!("cannot start ONNX Runtime: {error}"))?;
        environment.set_log_level(LogLevel::Fatal);
        Ok(Engine(Providers::new(environment, config)))
    }
}

pub struct Engine(Providers);

impl Engine {
    /// Loads `file`, a path within `folder`.
    pub fn load(&self, folder: &Path, file: &Path, execution: Execution) -> Result<OnnxModel, String> {
        let path = folder.join(file);
        let outline = Outline::read(&path).map_err(|error| error.to_string())?;
        if let Some(missing) = outline.external_files.iter().find(|name| !path.with_file_name(name).is_file()) {
            return Err(format!("the external data file '{}' is not among the model's files", missing.display()));
        }
        // Where the server keeps its files is none of the tenant's business.
        let session = self
            .0
            .open(&path, execution)
            .map_err(|error| reason(error).replace(&format!("{}/", folder.display()), ""))?;
        let zip_maps: Vec<_> =
            session.outputs().iter().map(|output| outline.zip_maps.get(output.name()).cloned()).collect();
        let signature = Signature {
            inputs: specs("input", session.inputs(), &outline)?,
            outputs: specs("output", session.outputs(), &outline)?,
            labels: zip_maps.iter().flatten().next().map(Classes::labels).unwrap_or_default(),
            ..Signature::default()
        };
        Ok(OnnxModel { session, signature, zip_maps })
    }
}

pub struct OnnxModel {
    session: Session,
    signature: Signature,
    /// For each output, its classes if it is a list of maps.
    zip_maps: Vec<Option<Classes>>,
}

impl Model for OnnxModel {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let convert = |(tensor, spec): (_, &TensorSpec)| {
            to_value(tensor).map_err(|problem| format!("input '{}': {problem}", spec.name))
        };
        let values = inputs.iter().zip(&self.signature.inputs).map(convert).collect::<Result<Vec<_>, _>>()?;
        let outputs = self.session.run(&values[..]).map_err(|error| match self.signature.axis_conflict(inputs) {
            Some(conflict) => format!("{conflict}: {}", reason(error)),
            None => reason(error),
        })?;
        let convert = |(((_, value), spec), classes): (_, &Option<Classes>)| match classes {
            Some(classes) => classes.to_tensor(&value),
            None => from_value(value, spec),
        };
        outputs.into_iter().zip(&self.signature.outputs).zip(&self.zip_maps).map(convert).collect()
    }
}

fn reason(error: ort::Error) -> String {
    match error.message().trim() {
        message if message.contains("bad_alloc") => format!("the worker's memory limit was reached: {message}"),
        message => message.to_owned(),
    }
}

fn specs(kind: &str, outlets: &[Outlet], outline: &Outline) -> Result<Vec<TensorSpec>, String> {
    if outlets.len() > MAX_TENSORS {
        return Err(format!("the model has {} {kind}s; at most {MAX_TENSORS} are allowed", outlets.len()));
    }
    let spec = |outlet: &Outlet| {
        let name = outlet.name().to_owned();
        if let Some(classes) = outline.zip_maps.get(&name) {
            let dims = Some(vec![Dim::Variable(String::new()), Dim::Fixed(classes.labels().len())]);
            return Ok(TensorSpec { name, datatype: Datatype::Fp32, dims });
        }
        let unsupported = || format!("{kind} '{name}' is of type {}, which the protocol cannot carry", outlet.dtype());
        let ValueType::Tensor { ty, shape, dimension_symbols } = outlet.dtype() else { return Err(unsupported()) };
        let &(datatype, _) = DATATYPES.iter().find(|(_, theirs)| theirs == ty).ok_or_else(unsupported)?;
        let dim =
            |(&size, axis): (&i64, &String)| usize::try_from(size).map_or(Dim::Variable(axis.clone()), Dim::Fixed);
        let known = !(shape.is_empty() && outline.shapeless.contains(&name));
        let dims = known.then(|| shape.iter().zip(dimension_symbols.iter()).map(dim).collect());
        Ok(TensorSpec { name, datatype, dims })
    };
    outlets.iter().map(spec).collect()
}

fn to_value(tensor: &Tensor) -> Result<SessionInputValue<'static>, String> {
    if tensor.datatype() == Datatype::Bytes {
        let strings = tensor.strings().map(|bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')));
        let strings: Option<Vec<String>> = strings.map(|text| text.map(Into::into)).collect();
        let strings = strings.ok_or("expected UTF-8 text without NUL characters, as ONNX strings are")?;
        return ort::value::Tensor::from_string_array((tensor.shape(), &strings[..])).map(Into::into).map_err(reason);
    }
    let &(_, element) = DATATYPES.iter().find(|(ours, _)| *ours == tensor.datatype()).ok_or("unknown datatype")?;
    let mut value = DynTensor::new(&Allocator::default(), element, tensor.shape()).map_err(reason)?;
    let data = tensor.data();
    if !data.is_empty() {
        #[expect(unsafe_code)]
        // SAFETY: the value is new, in main memory, and of the shape and type that `data` always matches.
        unsafe {
            value.data_ptr_mut().cast::<u8>().copy_from_nonoverlapping(data.as_ptr(), data.len());
        }
    }
    Ok(value.into())
}

fn from_value(value: DynValue, spec: &TensorSpec) -> Result<Tensor, String> {
    let value = value.downcast::<DynTensorValueType>().map_err(reason)?;
    if !DATATYPES.contains(&(spec.datatype, *value.data_type())) {
        return Err(format!("output '{}' is not of its declared type, {}", spec.name, spec.datatype));
    }
    let shape = value.shape().iter().map(|&dim| dim as usize).collect();
    let mut data = Vec::new();
    match spec.datatype.width().map(|width| width * value.shape().num_elements()) {
        None => {
            let (_, strings) = value.try_extract_strings().map_err(reason)?;
            strings.iter().for_each(|string| push_string(&mut data, string.as_bytes()));
        }
        Some(0) => {}
        Some(length) => {
            data.try_reserve_exact(length).map_err(|_| "the worker's memory limit was reached")?;
            #[expect(unsafe_code)]
            // SAFETY: the value is in main memory and holds this many elements of the type checked above.
            data.extend_from_slice(unsafe { std::slice::from_raw_parts(value.data_ptr().cast(), length) });
        }
    }
    Tensor::new(spec.datatype, shape, data.into()).map_err(|error| format!("output '{}' {error}", spec.name))
}
