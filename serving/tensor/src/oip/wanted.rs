//! Which outputs a request asks for, and in what form.

use std::borrow::Cow;

use half::{bf16, f16};
use smallvec::SmallVec;

use crate::{
    Datatype, Served, Signature, Tensor, open, push_string,
    request::{Result, bad, position},
};

const MAX_ID_BYTES: usize = 1024;

/// What the response must hold.
#[derive(Debug, Default, PartialEq)]
pub struct Wanted {
    pub id: Option<String>,
    /// If there are none, all of the model's.
    pub outputs: SmallVec<[WantedOutput; 2]>,
    /// Whether an output that does not say goes as binary.
    pub binary: bool,
    pub names: OutputNames,
}

/// What is asked of a model whose outputs are open. Only its answer shows whether it has them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OutputNames(Vec<String>);

impl OutputNames {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn check(&self, outputs: &[Tensor]) -> Result<()> {
        let Some(name) = self.0.iter().find(|name| find(name, outputs).is_none()) else { return Ok(()) };
        let returned: Vec<_> = outputs.iter().filter_map(Tensor::name).map(|name| format!("'{name}'")).collect();
        Err(bad!("unknown output '{name}'; the model returned {:.1000}", returned.join(", ")))
    }

    fn place_of(&mut self, name: &str) -> Result<usize> {
        if let Some(known) = self.0.iter().position(|other| other == name) {
            return Ok(known);
        }
        open::check_name("output", name, self.0.len())?;
        self.0.push(name.into());
        Ok(self.0.len() - 1)
    }
}

fn find<'a>(name: &str, outputs: &'a [Tensor]) -> Option<(&'a str, &'a Tensor)> {
    outputs.iter().find_map(|tensor| Some((tensor.name().filter(|own| *own == name)?, tensor)))
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct WantedOutput {
    /// Its place in the signature, or if that is open among the names.
    pub index: usize,
    pub binary: Option<bool>,
    /// How many of the highest values to name, instead of returning them all.
    pub classes: Option<usize>,
}

pub(super) struct Chosen<'a> {
    pub name: &'a str,
    pub tensor: Cow<'a, Tensor>,
    pub binary: bool,
}

impl Wanted {
    pub(super) fn set_id(&mut self, id: String) -> Result<()> {
        if id.len() > MAX_ID_BYTES {
            return Err(bad!("'id' is longer than {MAX_ID_BYTES} bytes"));
        }
        self.id = Some(id);
        Ok(())
    }

    pub(super) fn add(
        &mut self,
        signature: &Signature,
        name: &str,
        binary: Option<bool>,
        classes: usize,
    ) -> Result<()> {
        let index = match signature.open_outputs {
            true => self.names.place_of(name)?,
            false => position("output", &signature.outputs, name)?,
        };
        if self.outputs.iter().any(|other| other.index == index) {
            return Err(bad!("output '{name}' is requested twice"));
        }
        let datatype = signature.outputs.get(index).map(|spec| spec.datatype).filter(|_| classes > 0);
        if let Some(datatype @ (Datatype::Bytes | Datatype::Bool)) = datatype {
            return Err(bad!("output '{name}' is {datatype}, and classification needs numbers"));
        }
        self.outputs.push(WantedOutput { index, binary, classes: (classes > 0).then_some(classes) });
        Ok(())
    }

    pub fn classifies(&self) -> bool {
        self.outputs.iter().any(|output| output.classes.is_some())
    }

    /// `outputs` holds one tensor for each of the signature's.
    pub(super) fn choose<'a>(&self, served: Served<'a>, outputs: &'a [Tensor]) -> SmallVec<[Chosen<'a>; 2]> {
        let every = (0..outputs.len())
            .filter(|_| self.outputs.is_empty())
            .map(|index| WantedOutput { index, ..Default::default() });
        let choose = |WantedOutput { index, binary, classes }| {
            let (name, tensor) = match self.names.0.get(index) {
                Some(name) => find(name, outputs)?,
                None => served.signature.name_each(outputs).nth(index)?,
            };
            let tensor = classes.map_or(Cow::Borrowed(tensor), |count| Cow::Owned(classify(tensor, count, served)));
            Some(Chosen { name, tensor, binary: binary.unwrap_or(self.binary) })
        };
        self.outputs.iter().copied().chain(every).filter_map(choose).collect()
    }
}

/// The most that classification makes of `outputs`: every value named, with the longest label.
pub fn classified_size(signature: &Signature, outputs: &[Tensor]) -> usize {
    let label = signature.labels.iter().map(String::len).max().unwrap_or(0);
    // The largest FP64 has 309 digits before its point.
    let size = |width: usize, tensor: &Tensor| {
        (tensor.data.len() / width).saturating_mul(label + if width == 8 { 340 } else { 64 })
    };
    outputs.iter().filter_map(|tensor| Some(size(tensor.datatype.width()?, tensor))).fold(0, usize::saturating_add)
}

/// The `count` highest values of each row as `value:index[:label]`, with floats to six decimals as Triton has them.
fn classify(tensor: &Tensor, count: usize, served: Served) -> Tensor {
    let batch_axes = usize::from(served.batched).min(tensor.shape.len());
    let classes: usize = tensor.shape[batch_axes..].iter().product();
    let (count, labels) = (count.min(classes), &served.signature.labels);
    let labels = if labels.len() == classes { &labels[..] } else { &[] };

    let mut data = Vec::new();
    let mut name = |index: usize, value: String| {
        let label = labels.get(index).map(|label| format!(":{label}")).unwrap_or_default();
        push_string(&mut data, format!("{value}:{index}{label}").as_bytes());
    };
    macro_rules! rank {
        ($type:ty, $wide:ty, $format:literal) => {
            for row in tensor.data.as_chunks().0.chunks(classes.max(1)) {
                let value = |index: usize| <$wide>::from(<$type>::from_le_bytes(row[index]));
                let mut order: Vec<_> = (0..row.len()).collect();
                // NaN compares with nothing, itself included, and goes last.
                let is_number = |index| value(index).partial_cmp(&value(index)).is_some();
                let by_value = |&a: &usize, &b: &usize| {
                    value(b).partial_cmp(&value(a)).unwrap_or_else(|| is_number(b).cmp(&is_number(a))).then(a.cmp(&b))
                };
                order.select_nth_unstable_by(count - 1, by_value);
                order[..count].sort_unstable_by(by_value);
                order[..count].iter().for_each(|&index| name(index, format!($format, value(index))));
            }
        };
    }
    match tensor.datatype {
        Datatype::Uint8 => rank!(u8, u64, "{}"),
        Datatype::Uint16 => rank!(u16, u64, "{}"),
        Datatype::Uint32 => rank!(u32, u64, "{}"),
        Datatype::Uint64 => rank!(u64, u64, "{}"),
        Datatype::Int8 => rank!(i8, i64, "{}"),
        Datatype::Int16 => rank!(i16, i64, "{}"),
        Datatype::Int32 => rank!(i32, i64, "{}"),
        Datatype::Int64 => rank!(i64, i64, "{}"),
        Datatype::Fp16 => rank!(f16, f64, "{:.6}"),
        Datatype::Bf16 => rank!(bf16, f64, "{:.6}"),
        Datatype::Fp32 => rank!(f32, f64, "{:.6}"),
        Datatype::Fp64 => rank!(f64, f64, "{:.6}"),
        Datatype::Bool | Datatype::Bytes => return tensor.clone(),
    }
    let shape = tensor.shape[..batch_axes].iter().copied().chain([count]).collect();
    Tensor::unchecked(Datatype::Bytes, shape, data.into())
}
