use std::{borrow::Cow, time::Duration};

use bytes::Bytes;

use super::Wanted;
use crate::{
    Datatype, Dim, MAX_RANK, Shape, Signature, Tensor, TensorSpec,
    json::{Reader, Values, excerpt},
    open::{Sketch, UNNAMED},
    request::{Inputs, Result, bad, offer},
};

/// A request that is known to fit its model.
#[derive(Debug, PartialEq)]
pub struct Request {
    /// In the signature's order.
    pub inputs: Vec<Tensor>,
    pub timeout: Option<Duration>,
    pub wanted: Wanted,
}

/// Decodes `body`. `json_length` is the `Inference-Header-Content-Length` header, if it was sent.
pub fn decode(body: Bytes, json_length: Option<usize>, signature: &Signature) -> Result<Request> {
    let json_length = match json_length {
        Some(0) => {
            let one_string = |sketch: &mut Sketch| {
                sketch.add(UNNAMED, Datatype::Bytes).map(|spec| spec.dims = Some(vec![Dim::Fixed(1)]))
            };
            return decode_raw(body, &*signature.for_request(one_string)?);
        }
        Some(length) if length > body.len() => {
            return Err(bad!("Inference-Header-Content-Length is {length}, but the body has {} bytes", body.len()));
        }
        given => given.unwrap_or(body.len()),
    };
    let signature = &*signature.for_request(|sketch| find_inputs(&body[..json_length], sketch))?;
    let mut decoder = Decoder {
        signature,
        binary: body.slice(json_length..),
        inputs: Inputs::new(signature),
        wanted: Wanted::default(),
        timeout: None,
    };
    let mut reader = Reader::new(&body[..json_length]);
    reader.object(|reader, key| decoder.field(reader, key))?;
    reader.end()?;
    decoder.finish()
}

fn find_inputs(json: &[u8], sketch: &mut Sketch) -> Result<()> {
    let mut input = |reader: &mut Reader| {
        let (mut name, mut datatype) = Default::default();
        reader.object(|reader, key| match key {
            "name" => reader.string().map(|text| name = text),
            "datatype" => reader.string().map(|text| datatype = text),
            _ => reader.skip(),
        })?;
        sketch.add_declared(&name, &datatype)
    };
    Reader::new(json).object(|reader, key| if key == "inputs" { reader.array(&mut input) } else { reader.skip() })
}

struct Decoder<'a> {
    signature: &'a Signature,
    /// The bytes after the JSON that no input has claimed yet.
    binary: Bytes,
    inputs: Inputs<'a>,
    wanted: Wanted,
    timeout: Option<Duration>,
}

impl Decoder<'_> {
    fn field(&mut self, reader: &mut Reader, key: &str) -> Result<()> {
        match key {
            "id" => self.wanted.set_id(reader.string()?.into_owned())?,
            "inputs" => reader.array(|reader| self.input(reader))?,
            "outputs" => reader.array(|reader| self.output(reader))?,
            "parameters" => reader.object(|reader, key| self.parameter(reader, key))?,
            _ => reader.skip()?,
        }
        Ok(())
    }

    fn parameter(&mut self, reader: &mut Reader, key: &str) -> Result<()> {
        match key {
            "binary_data_output" => self.wanted.binary = reader.boolean()?,
            "timeout" => {
                let micros = reader.integer("a timeout in whole microseconds")?;
                self.timeout = (micros > 0).then(|| Duration::from_micros(micros));
            }
            _ => reader.skip()?,
        }
        Ok(())
    }

    fn input(&mut self, reader: &mut Reader) -> Result<()> {
        let specs = &self.signature.inputs;
        let (mut start, mut fields) = (reader.clone(), InputFields::default());
        if let Err(error) = reader.object(|reader, key| fields.read(reader, key, specs)) {
            return Err(match name_in(&mut start) {
                Some(name) => bad!("input '{}': {error}", excerpt(name.as_bytes())),
                None => error,
            });
        }
        let index = fields.index.ok_or_else(|| bad!("an input has no 'name'; {}", offer("input", specs)))?;
        self.inputs.put(index, |spec| fields.into_tensor(spec, &mut self.binary))
    }

    fn output(&mut self, reader: &mut Reader) -> Result<()> {
        let specs = &self.signature.outputs;
        let (mut name, mut binary, mut classes) = (None, None, 0);
        reader.object(|reader, key| match key {
            "name" => reader.string().map(|text| name = Some(text)),
            "parameters" => reader.object(|reader, key| match key {
                "binary_data" => reader.boolean().map(|flag| binary = Some(flag)),
                "classification" => reader.integer("a number of classes").map(|count| classes = count),
                // Ignoring it would return something other than what was asked for.
                "shared_memory_region" => Err(bad!("the output parameter '{key}' is not supported")),
                _ => reader.skip(),
            }),
            _ => reader.skip(),
        })?;
        let name = name.ok_or_else(|| bad!("an output has no 'name'; {}", offer("output", specs)))?;
        self.wanted.add(self.signature, &name, binary, classes)
    }

    fn finish(self) -> Result<Request> {
        let inputs = self.inputs.finish()?;
        if !self.binary.is_empty() {
            return Err(bad!("the body has {} bytes that no input's binary_data_size covers", self.binary.len()));
        }
        Ok(Request { inputs, timeout: self.timeout, wanted: self.wanted })
    }
}

/// One input's fields, which may come in any order.
#[derive(Default)]
struct InputFields<'a> {
    index: Option<usize>,
    datatype: Option<Cow<'a, str>>,
    shape: Option<Shape>,
    binary_size: Option<usize>,
    data: Option<Data<'a>>,
}

enum Data<'a> {
    Read(Values),
    /// It came before the name and datatype that say how to read it.
    Skipped(Reader<'a>),
}

impl<'a> InputFields<'a> {
    fn read(&mut self, reader: &mut Reader<'a>, key: &str, specs: &[TensorSpec]) -> Result<()> {
        match key {
            "name" if self.index.is_some() => return Err(bad!("'name' is given twice")),
            "name" => {
                let name = reader.string()?;
                let index = specs.iter().position(|spec| spec.name == name);
                self.index = Some(index.ok_or_else(|| bad!("unknown name; {}", offer("input", specs)))?);
            }
            "datatype" => self.datatype = Some(reader.string()?),
            "shape" => self.shape = Some(read_shape(reader)?),
            "parameters" => reader.object(|reader, key| match key {
                "binary_data_size" => reader.integer("a size in bytes").map(|size| self.binary_size = Some(size)),
                _ => reader.skip(),
            })?,
            "data" => match self.index.map(|index| specs[index].datatype).filter(|&known| self.declares(known)) {
                Some(datatype) => self.data = Some(Data::Read(Values::read(reader, datatype)?)),
                None => {
                    self.data = Some(Data::Skipped(reader.clone()));
                    reader.skip()?;
                }
            },
            _ => reader.skip()?,
        }
        Ok(())
    }

    fn declares(&self, datatype: Datatype) -> bool {
        self.datatype.as_ref().is_some_and(|declared| declared.eq_ignore_ascii_case(datatype.name()))
    }

    /// The error continues a sentence that starts with the input's name.
    fn into_tensor(self, spec: &TensorSpec, binary: &mut Bytes) -> std::result::Result<Tensor, String> {
        spec.check_datatype(&self.datatype.ok_or_else(|| format!("has no 'datatype', expected {}", spec.datatype))?)?;
        let shape = self.shape.ok_or_else(|| format!("has no 'shape', expected {:?}", spec.wire_shape()))?;
        spec.check_shape(&shape)?;
        match (self.data, self.binary_size) {
            (Some(Data::Read(values)), None) => values.into_tensor(shape),
            (Some(Data::Skipped(mut reader)), None) => {
                let values = Values::read(&mut reader, spec.datatype);
                values.map_err(|error| format!("is not valid: {error}"))?.into_tensor(shape)
            }
            (None, Some(size)) if size <= binary.len() => {
                Tensor::new(spec.datatype, shape, binary.split_to(size)).map_err(|error| error.to_string())
            }
            (None, Some(size)) => Err(format!(
                "has binary_data_size {size}, but only {} bytes are left after Inference-Header-Content-Length",
                binary.len()
            )),
            _ => Err("needs either 'data' or the parameter 'binary_data_size'".into()),
        }
    }
}

fn read_shape(reader: &mut Reader) -> Result<Shape> {
    let mut shape = Shape::new();
    reader.array(|reader| {
        if shape.len() == MAX_RANK {
            return Err(bad!("expected a shape of at most {MAX_RANK} dimensions"));
        }
        reader.integer("a dimension of 0 or more").map(|dim| shape.push(dim))
    })?;
    Ok(shape)
}

/// Looks for an object's name wherever it stands, to say which input an error is about.
fn name_in<'a>(reader: &mut Reader<'a>) -> Option<Cow<'a, str>> {
    let mut name = None;
    let _ = reader.object(|reader, key| match key {
        "name" => reader.string().map(|text| name = Some(text)),
        _ => reader.skip(),
    });
    name
}

/// A body with no JSON at all: one input's bytes, whose length settles its one open dimension.
fn decode_raw(body: Bytes, signature: &Signature) -> Result<Request> {
    let [spec @ TensorSpec { dims: Some(dims), .. }] = &signature.inputs[..] else {
        return Err(bad!("a raw request needs one input of known rank; {}", offer("input", &signature.inputs)));
    };
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 1 };
    let mut shape: Shape = dims.iter().map(size).collect();
    let open: Vec<_> = (0..dims.len()).filter(|&axis| matches!(dims[axis], Dim::Variable(_))).collect();
    let data = match (spec.datatype.width(), &open[..]) {
        (None, _) => {
            let mut data = Vec::new();
            crate::push_string(&mut data, &body);
            data.into()
        }
        (Some(_), []) => body,
        // With two open axes the first is the batch, and a raw request is one row.
        (Some(width), &[axis] | &[0, axis]) => {
            let step = shape.iter().fold(width, |step, &dim| step.saturating_mul(dim));
            shape[axis] = body.len().checked_div(step).unwrap_or(0).max(1);
            body
        }
        _ => return Err(bad!("input {spec} has too many variable dimensions for a raw request")),
    };
    let mut inputs = Inputs::new(signature);
    inputs.put(0, |spec| Tensor::new(spec.datatype, shape, data).map_err(|error| error.to_string()))?;
    Ok(Request { inputs: inputs.finish()?, timeout: None, wanted: Wanted { binary: true, ..Wanted::default() } })
}
