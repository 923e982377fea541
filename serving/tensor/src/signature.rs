use std::{collections::HashMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{Datatype, Tensor};

/// What a model takes and returns. Tensors travel in this order, without their names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
    /// The names of the classes, for an output with that many.
    #[serde(default)]
    pub labels: Vec<String>,
    /// Set for an embedding model, to the most tokens that it reads of one text.
    #[serde(default)]
    pub max_tokens: Option<u32>,
    /// Set if it lists no inputs and takes any, each of which then carries its name.
    #[serde(default)]
    pub open_inputs: bool,
    #[serde(default)]
    pub open_outputs: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorSpec {
    pub name: String,
    pub datatype: Datatype,
    /// `None` where the model does not state even the rank.
    pub dims: Option<Vec<Dim>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Dim {
    Fixed(usize),
    /// The model's name for the axis, which may be empty.
    Variable(String),
}

impl TensorSpec {
    pub fn accepts(&self, shape: &[usize]) -> bool {
        let fits = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
        self.dims.as_ref().is_none_or(|dims| dims.len() == shape.len() && dims.iter().zip(shape).all(fits))
    }

    /// Whether the model is known to take just one size on the first axis, or to have none.
    pub fn has_fixed_rows(&self) -> bool {
        matches!(self.dims.as_deref(), Some([] | [Dim::Fixed(_), ..]))
    }

    /// The shape as the protocol writes it, with -1 for what can vary.
    pub fn wire_shape(&self) -> Vec<i64> {
        let size = |dim: &Dim| match dim {
            Dim::Fixed(size) => *size as i64,
            Dim::Variable(_) => -1,
        };
        self.dims.as_ref().map_or_else(|| vec![-1], |dims| dims.iter().map(size).collect())
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}' ({} {:?})", self.name, self.datatype, self.wire_shape())
    }
}

impl Signature {
    /// Whether a worker may answer with these.
    pub fn allows(&self, outputs: &[Tensor]) -> bool {
        match self.open_outputs {
            true => outputs.iter().all(|tensor| tensor.name.is_some()),
            false => outputs.iter().map(Tensor::datatype).eq(self.outputs.iter().map(|spec| spec.datatype)),
        }
    }

    /// Each of an answer's tensors, with its name.
    pub(crate) fn name_each<'a>(&'a self, outputs: &'a [Tensor]) -> impl Iterator<Item = (&'a str, &'a Tensor)> {
        let declared = |index: usize| self.outputs.get(index).map(|spec| spec.name.as_str());
        outputs.iter().enumerate().map(move |(index, it)| (declared(index).or(it.name()).unwrap_or_default(), it))
    }

    /// Describes two inputs that differ on an axis of the same name.
    ///
    /// Exporters reuse axis names loosely, so this explains a failed run but never refuses one.
    pub fn axis_conflict(&self, inputs: &[Tensor]) -> Option<String> {
        let mut seen = HashMap::new();
        for (spec, tensor) in self.inputs.iter().zip(inputs) {
            for (dim, &size) in spec.dims.iter().flatten().zip(tensor.shape()) {
                let Dim::Variable(axis) = dim else { continue };
                let (first, expected) = *seen.entry(axis).or_insert((&spec.name, size));
                if !axis.is_empty() && size != expected {
                    let name = &spec.name;
                    return Some(format!(
                        "input '{name}' has {size} on axis '{axis}', expected {expected} as in input '{first}'"
                    ));
                }
            }
        }
        None
    }
}
