//! What every protocol checks in a request, in the same words.

use crate::{Signature, Tensor, TensorSpec, json::excerpt};

/// Why a request is not valid, in words for whoever sent it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRequest(pub String);

pub(crate) type Result<T> = std::result::Result<T, BadRequest>;

macro_rules! bad {
    ($($format:tt)*) => { $crate::BadRequest(format!($($format)*)) };
}
pub(crate) use bad;

/// The endpoint that a request is for.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub name: &'a str,
    pub version: u32,
    pub signature: &'a Signature,
    /// Whether the first axis of each tensor is that of the batch.
    pub batched: bool,
}

/// A request's inputs, which may come in any order, put in the signature's.
pub(crate) struct Inputs<'a> {
    specs: &'a [TensorSpec],
    tensors: Vec<Option<Tensor>>,
    are_named: bool,
}

impl<'a> Inputs<'a> {
    pub fn new(signature: &'a Signature) -> Self {
        Self { specs: &signature.inputs, tensors: vec![None; signature.inputs.len()], are_named: signature.open_inputs }
    }

    /// The error of `read` continues a sentence that starts with the input's name.
    pub fn put(
        &mut self,
        index: usize,
        read: impl FnOnce(&TensorSpec) -> std::result::Result<Tensor, String>,
    ) -> Result<()> {
        let spec = &self.specs[index];
        let tensor = read(spec).map_err(|problem| bad!("input '{}' {problem}", spec.name))?;
        match self.tensors[index].replace(if self.are_named { tensor.named(&spec.name) } else { tensor }) {
            Some(_) => Err(bad!("input '{}' is given twice", spec.name)),
            None => Ok(()),
        }
    }

    pub fn finish(self) -> Result<Vec<Tensor>> {
        let present = |(tensor, spec): (Option<Tensor>, _)| tensor.ok_or_else(|| bad!("input {spec} is missing"));
        self.tensors.into_iter().zip(self.specs).map(present).collect()
    }
}

impl TensorSpec {
    pub(crate) fn check_datatype(&self, declared: &str) -> std::result::Result<(), String> {
        match declared.eq_ignore_ascii_case(self.datatype.name()) {
            true => Ok(()),
            false => Err(format!("has datatype {}, expected {}", excerpt(declared.as_bytes()), self.datatype)),
        }
    }

    pub(crate) fn check_shape(&self, shape: &[usize]) -> std::result::Result<(), String> {
        self.accepts(shape)
            .then_some(())
            .ok_or_else(|| format!("has shape {shape:?}, expected {:?}", self.wire_shape()))
    }
}

/// The place of the input or output that is called `name`.
pub(crate) fn position(kind: &str, specs: &[TensorSpec], name: &str) -> Result<usize> {
    let unknown = || bad!("unknown {kind} '{}'; {}", excerpt(name.as_bytes()), offer(kind, specs));
    specs.iter().position(|spec| spec.name == name).ok_or_else(unknown)
}

pub(crate) fn offer(kind: &str, specs: &[TensorSpec]) -> String {
    let specs: Vec<_> = specs.iter().map(ToString::to_string).collect();
    format!("the model's {kind}s are {}", specs.join(", "))
}
