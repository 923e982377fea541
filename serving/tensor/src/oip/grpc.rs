//! `ModelInferRequest` and `ModelInferResponse`. The messages name only the fields that are used.

use std::time::Duration;

use bytes::Bytes;
use prost::{
    DecodeError, Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};

use super::{Request, Wanted};
use crate::{
    BadRequest, Datatype, MAX_RANK, Served, Shape, Signature, Tensor, TensorSpec, push_string,
    request::{Inputs, Result, bad, position},
};

/// Enough for the most tensors that a model may have, each with a long shape and some parameters.
const MAX_FIELDS: usize = 1 << 16;
/// Decoded, an empty string's two bytes take 32, and an empty tensor's a few hundred.
const TYPED_EXPANSION: usize = 16;
const FIELD_BYTES: usize = 400;

const INPUTS: u32 = 5;
const OUTPUTS: u32 = 6;
const RAW_INPUT_CONTENTS: u32 = 7;

/// A request that has been looked over, but not decoded.
pub struct Envelope {
    pub model_name: String,
    /// Empty for whichever is deployed.
    pub model_version: String,
    pub id: String,
    /// The bytes that are not raw tensors, and so must be parsed.
    pub typed_bytes: usize,
    fields: usize,
    message: Bytes,
}

impl Envelope {
    pub fn open(message: Bytes) -> Result<Self> {
        let (mut fields, mut typed_bytes) = (0, message.len());
        walk(&message, &mut fields, &mut |tag, value, fields| {
            match tag {
                INPUTS | OUTPUTS => walk(value, fields, &mut |_, _, _| Ok(()))?,
                RAW_INPUT_CONTENTS => typed_bytes -= value.len(),
                _ => {}
            }
            Ok(())
        })?;
        let Head { model_name, model_version, id } = Head::decode(&message[..]).map_err(malformed)?;
        Ok(Self { model_name, model_version, id, typed_bytes, fields, message })
    }

    /// The most memory that the message can take up while it is decoded.
    pub fn footprint(&self) -> usize {
        self.message.len() + self.typed_bytes * TYPED_EXPANSION + self.fields * FIELD_BYTES
    }

    pub fn decode(self, signature: &Signature) -> Result<Request> {
        let InferRequest { parameters, inputs: given, outputs, raw_input_contents: raw } =
            InferRequest::decode(self.message).map_err(malformed)?;
        if !raw.is_empty() && raw.len() != given.len() {
            return Err(bad!("there are {} raw_input_contents for {} inputs", raw.len(), given.len()));
        }
        let signature = &*signature
            .for_request(|sketch| given.iter().try_for_each(|it| sketch.add_declared(&it.name, &it.datatype)))?;
        let (mut inputs, mut raw) = (Inputs::new(signature), raw.into_iter());
        for input in given {
            inputs
                .put(position("input", &signature.inputs, &input.name)?, |spec| input.into_tensor(spec, raw.next()))?;
        }
        let mut wanted = Wanted::default();
        wanted.set_id(self.id)?;
        for RequestedOutput { name, parameters } in outputs {
            if parameters.iter().any(|parameter| parameter.key == "shared_memory_region") {
                return Err(bad!("the output parameter 'shared_memory_region' is not supported"));
            }
            wanted.add(signature, &name, None, count_in(&parameters, "classification")? as usize)?;
        }
        let timeout =
            Some(Duration::from_micros(count_in(&parameters, "timeout")?)).filter(|timeout| !timeout.is_zero());
        Ok(Request { inputs: inputs.finish()?, timeout, wanted })
    }
}

type Visit<'a> = dyn FnMut(u32, &[u8], &mut usize) -> Result<()> + 'a;

/// Counts a message's fields, and visits those that have a length, without allocating.
fn walk(mut message: &[u8], fields: &mut usize, visit: &mut Visit) -> Result<()> {
    while !message.is_empty() {
        *fields += 1;
        if *fields > MAX_FIELDS {
            return Err(bad!("the request has more than {MAX_FIELDS} fields"));
        }
        let (tag, wire_type) = decode_key(&mut message).map_err(malformed)?;
        if wire_type == WireType::LengthDelimited {
            let length = decode_varint(&mut message).map_err(malformed)? as usize;
            visit(tag, message.split_off(..length).ok_or_else(|| bad!("the request ends inside a field"))?, fields)?;
        } else {
            skip_field(wire_type, tag, &mut message, DecodeContext::default()).map_err(malformed)?;
        }
    }
    Ok(())
}

fn malformed(error: DecodeError) -> BadRequest {
    bad!("the request is not a ModelInferRequest: {error}")
}

/// A parameter that is a whole number. An absent one is 0.
fn count_in(parameters: &[Parameter], key: &str) -> Result<u64> {
    let Some(parameter) = parameters.iter().rfind(|parameter| parameter.key == key) else { return Ok(0) };
    let count = parameter.value.and_then(|value| value.uint64_param.or_else(|| value.int64_param?.try_into().ok()));
    count.ok_or_else(|| bad!("the parameter '{key}' must be a whole number of 0 or more"))
}

impl InputTensor {
    fn into_tensor(self, spec: &TensorSpec, raw: Option<Bytes>) -> std::result::Result<Tensor, String> {
        spec.check_datatype(&self.datatype)?;
        let shape =
            self.shape.iter().take(MAX_RANK + 1).map(|&dim| dim.try_into()).collect::<std::result::Result<Shape, _>>();
        let shape = shape.map_err(|_| "has a negative dimension")?;
        spec.check_shape(&shape)?;
        let data = match (raw, self.contents) {
            (Some(_), Some(contents)) if contents != Contents::default() => {
                return Err("has both contents and raw_input_contents".into());
            }
            (Some(raw), _) => raw,
            (None, contents) => contents.unwrap_or_default().into_bytes(spec.datatype)?.into(),
        };
        Tensor::new(spec.datatype, shape, data).map_err(|error| error.to_string())
    }
}

impl Contents {
    fn into_bytes(self, datatype: Datatype) -> std::result::Result<Vec<u8>, String> {
        let mut data = Vec::new();
        macro_rules! put {
            ($field:ident as $type:ty) => {
                for value in self.$field {
                    let narrow = <$type>::try_from(value)
                        .map_err(|_| format!("has the value {value}, which is not {datatype}"))?;
                    data.extend(narrow.to_le_bytes());
                }
            };
        }
        match datatype {
            Datatype::Bool => put!(bool_contents as u8),
            Datatype::Uint8 => put!(uint_contents as u8),
            Datatype::Uint16 => put!(uint_contents as u16),
            Datatype::Uint32 => put!(uint_contents as u32),
            Datatype::Uint64 => put!(uint64_contents as u64),
            Datatype::Int8 => put!(int_contents as i8),
            Datatype::Int16 => put!(int_contents as i16),
            Datatype::Int32 => put!(int_contents as i32),
            Datatype::Int64 => put!(int64_contents as i64),
            Datatype::Fp32 => put!(fp32_contents as f32),
            Datatype::Fp64 => put!(fp64_contents as f64),
            Datatype::Bytes => self.bytes_contents.iter().for_each(|string| push_string(&mut data, string)),
            Datatype::Fp16 | Datatype::Bf16 => {
                return Err(format!("is {datatype}, which must be sent in raw_input_contents"));
            }
        }
        Ok(data)
    }
}

/// Outputs are always raw, as `tritonclient` cannot read typed ones.
pub fn response(served: Served, wanted: Wanted, outputs: &[Tensor]) -> InferResponse {
    let mut response = InferResponse {
        model_name: served.name.into(),
        model_version: served.version.to_string(),
        ..Default::default()
    };
    for output in wanted.choose(served, outputs) {
        let (datatype, shape) =
            (output.tensor.datatype.name().into(), output.tensor.shape.iter().map(|&dim| dim as i64).collect());
        response.outputs.push(OutputTensor { name: output.name.into(), datatype, shape });
        response.raw_output_contents.push(output.tensor.data.clone());
    }
    InferResponse { id: wanted.id.unwrap_or_default(), ..response }
}

#[derive(Message)]
struct Head {
    #[prost(string, tag = "1")]
    model_name: String,
    #[prost(string, tag = "2")]
    model_version: String,
    #[prost(string, tag = "3")]
    id: String,
}

#[derive(Message)]
struct InferRequest {
    #[prost(message, repeated, tag = "4")]
    parameters: Vec<Parameter>,
    #[prost(message, repeated, tag = "5")]
    inputs: Vec<InputTensor>,
    #[prost(message, repeated, tag = "6")]
    outputs: Vec<RequestedOutput>,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    raw_input_contents: Vec<Bytes>,
}

/// An entry of a map, as it is on the wire.
#[derive(Message)]
struct Parameter {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<ParameterValue>,
}

#[derive(Clone, Copy, Message)]
struct ParameterValue {
    #[prost(int64, optional, tag = "2")]
    int64_param: Option<i64>,
    #[prost(uint64, optional, tag = "5")]
    uint64_param: Option<u64>,
}

#[derive(Message)]
struct InputTensor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    datatype: String,
    #[prost(int64, repeated, tag = "3")]
    shape: Vec<i64>,
    #[prost(message, optional, tag = "5")]
    contents: Option<Contents>,
}

#[derive(PartialEq, Message)]
struct Contents {
    #[prost(bool, repeated, tag = "1")]
    bool_contents: Vec<bool>,
    #[prost(int32, repeated, tag = "2")]
    int_contents: Vec<i32>,
    #[prost(int64, repeated, tag = "3")]
    int64_contents: Vec<i64>,
    #[prost(uint32, repeated, tag = "4")]
    uint_contents: Vec<u32>,
    #[prost(uint64, repeated, tag = "5")]
    uint64_contents: Vec<u64>,
    #[prost(float, repeated, tag = "6")]
    fp32_contents: Vec<f32>,
    #[prost(double, repeated, tag = "7")]
    fp64_contents: Vec<f64>,
    #[prost(bytes = "bytes", repeated, tag = "8")]
    bytes_contents: Vec<Bytes>,
}

#[derive(Message)]
struct RequestedOutput {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    parameters: Vec<Parameter>,
}

#[derive(Message)]
pub struct InferResponse {
    #[prost(string, tag = "1")]
    pub model_name: String,
    #[prost(string, tag = "2")]
    pub model_version: String,
    #[prost(string, tag = "3")]
    pub id: String,
    #[prost(message, repeated, tag = "5")]
    pub outputs: Vec<OutputTensor>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub raw_output_contents: Vec<Bytes>,
}

#[derive(Message)]
pub struct OutputTensor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    datatype: String,
    #[prost(int64, repeated, tag = "3")]
    shape: Vec<i64>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn message(rng: &mut fastrand::Rng) -> (Signature, Vec<Tensor>, Vec<u8>) {
        let tensors: Vec<_> = (0..rng.usize(1..4)).map(|_| testing::any_tensor(rng)).collect();
        let signature = testing::identity(&tensors);
        let mut request = InferRequest::default();
        for (spec, tensor) in signature.inputs.iter().zip(&tensors).rev() {
            let (datatype, shape) = (spec.datatype.to_string(), tensor.shape.iter().map(|&dim| dim as i64).collect());
            request.inputs.push(InputTensor { name: spec.name.clone(), datatype, shape, contents: None });
            request.raw_input_contents.push(tensor.data.clone());
        }
        (signature, tensors, request.encode_to_vec())
    }

    #[test]
    fn raw_inputs_arrive_whole_and_damaged_ones_never_panic() {
        let mut refused = 0;
        testing::for_seeds(2000, |rng| {
            let (signature, tensors, message) = message(rng);
            let decode = |message: Vec<u8>| Envelope::open(message.into())?.decode(&signature);
            refused += usize::from(decode(testing::damage(rng, &message)).is_err());
            assert_eq!(decode(message).unwrap().inputs, tensors);
        });
        assert!(refused > 1000, "only {refused} were refused");
    }

    #[test]
    fn a_flood_of_empty_inputs_is_refused_before_it_is_decoded() {
        let flood = Envelope::open([0x2a, 0].repeat(MAX_FIELDS + 1).into());
        assert_eq!(flood.err(), Some(bad!("the request has more than {MAX_FIELDS} fields")));
    }
}
