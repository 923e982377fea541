//! A `TensorProto` as protobuf writes it in JSON, for programs that build a `PredictRequest`.

use strum::VariantArray;

use super::dtype;
use crate::{
    Datatype, MAX_RANK, Shape, Tensor, TensorSpec,
    json::{Reader, Values, excerpt, read_base64},
    push_string,
    request::{Result, bad},
};

/// The error continues a sentence that starts with the input's name.
pub fn read(reader: &mut Reader, spec: &TensorSpec) -> std::result::Result<Tensor, String> {
    let (mut declared, mut shape, mut data) = (None, Shape::new(), Vec::new());
    let read = reader.object(|reader, key| match key {
        _ if is_empty(reader.clone()) => reader.skip(),
        "dtype" => reader.string().map(|name| declared = Some(name)),
        "tensorShape" | "tensor_shape" => read_shape(reader, &mut shape),
        "tensorContent" | "tensor_content" => read_base64(reader).map(|bytes| data = bytes),
        "stringVal" | "string_val" => {
            reader.array(|reader| read_base64(reader).map(|bytes| push_string(&mut data, &bytes)))
        }
        // Halves are given as their bits.
        "halfVal" | "half_val" => read_numbers(reader, Datatype::Uint16).map(|bytes| data = bytes),
        _ if key.ends_with("Val") || key.ends_with("_val") => {
            read_numbers(reader, spec.datatype).map(|bytes| data = bytes)
        }
        _ => reader.skip(),
    });
    let expected = dtype(spec.datatype);
    if let Some(declared) = declared.as_deref().filter(|&declared| declared != expected) {
        return Err(format!("has dtype {}, expected {expected}", excerpt(declared.as_bytes())));
    }
    read.map_err(|error| format!("is not a valid TensorProto: {error}"))?;
    declared.ok_or("must be an array, or a TensorProto with a 'dtype'")?;
    spec.check_shape(&shape)?;
    Tensor::new(spec.datatype, shape, data.into()).map_err(|error| error.to_string())
}

/// Skips one, and returns the type that it declares.
pub fn datatype(reader: &mut Reader) -> Result<Datatype> {
    let mut declared = Default::default();
    reader
        .object(|reader, key| if key == "dtype" { reader.string().map(|it| declared = it) } else { reader.skip() })?;
    let known = Datatype::VARIANTS.iter().copied().find(|&datatype| dtype(datatype) == declared);
    known.ok_or_else(|| bad!("an input must be an array, or a TensorProto with a 'dtype' such as DT_FLOAT"))
}

/// Protobuf can be told to write every field, and an empty one is then the same as one that is absent.
fn is_empty(mut reader: Reader) -> bool {
    match reader.first_element() {
        Some(mut first) => first.peek() == Some(b']'),
        None => reader.peek() == Some(b'"') && reader.string().is_ok_and(|text| text.is_empty()),
    }
}

fn read_shape(reader: &mut Reader, shape: &mut Shape) -> Result<()> {
    let mut read_dim = |reader: &mut Reader| {
        if shape.len() == MAX_RANK {
            return Err(bad!("expected a shape of at most {MAX_RANK} dimensions"));
        }
        // Protobuf leaves out a size of 0.
        let mut size = 0;
        reader.object(|reader, key| match key {
            "size" => Reader::new(&unquoted(reader)?).integer("a dimension of 0 or more").map(|given| size = given),
            _ => reader.skip(),
        })?;
        shape.push(size);
        Ok(())
    };
    reader.object(|reader, key| if key == "dim" { reader.array(&mut read_dim) } else { reader.skip() })
}

fn read_numbers(reader: &mut Reader, datatype: Datatype) -> Result<Vec<u8>> {
    Values::read(&mut Reader::new(&unquoted(reader)?), datatype).map(Values::into_bytes)
}

/// Protobuf quotes 64-bit integers, NaN and the infinities.
fn unquoted(reader: &mut Reader) -> Result<Vec<u8>> {
    Ok(reader.raw()?.iter().copied().filter(|&byte| byte != b'"').collect())
}
