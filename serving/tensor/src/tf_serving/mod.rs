//! The bodies of TensorFlow Serving's `:predict`. Types come from the model, and shapes from the nesting.

mod tensor_proto;

use crate::{
    Datatype, Signature, Tensor, TensorSpec,
    batch::Splitter,
    json::{Reader, Values, list, object, write_nested},
    open::{Sketch, UNNAMED},
    request::{Inputs, Result, bad, offer, position},
};

pub const SIGNATURE: &str = "serving_default";

/// The answer takes the form of its request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    /// `instances` and `predictions`: a list with an entry for each row.
    Rows,
    /// `inputs` and `outputs`: whole tensors.
    Columns,
}

pub fn dtype(datatype: Datatype) -> &'static str {
    match datatype {
        Datatype::Bool => "DT_BOOL",
        Datatype::Uint8 => "DT_UINT8",
        Datatype::Uint16 => "DT_UINT16",
        Datatype::Uint32 => "DT_UINT32",
        Datatype::Uint64 => "DT_UINT64",
        Datatype::Int8 => "DT_INT8",
        Datatype::Int16 => "DT_INT16",
        Datatype::Int32 => "DT_INT32",
        Datatype::Int64 => "DT_INT64",
        Datatype::Fp16 => "DT_HALF",
        Datatype::Bf16 => "DT_BFLOAT16",
        Datatype::Fp32 => "DT_FLOAT",
        Datatype::Fp64 => "DT_DOUBLE",
        Datatype::Bytes => "DT_STRING",
    }
}

pub fn decode(body: &[u8], signature: &Signature) -> Result<(Vec<Tensor>, Layout)> {
    let signature = &*signature.for_request(|sketch| find_inputs(body, sketch))?;
    let (mut reader, mut inputs, mut layout) = (Reader::new(body), Inputs::new(signature), None);
    reader.object(|reader, key| match (key, layout) {
        ("instances", None) => read_rows(reader, signature, &mut inputs).map(|()| layout = Some(Layout::Rows)),
        ("inputs", None) => read_columns(reader, signature, &mut inputs).map(|()| layout = Some(Layout::Columns)),
        ("signature_name", _) => match &*reader.string()? {
            "" | SIGNATURE => Ok(()),
            other => Err(bad!("unknown signature '{other:.60}'; the only one is '{SIGNATURE}'")),
        },
        ("instances" | "inputs", Some(_)) => Err(bad!("give either 'instances' or 'inputs', once")),
        _ => reader.skip(),
    })?;
    reader.end()?;
    let layout = layout.ok_or_else(|| bad!("the request has neither 'instances' nor 'inputs'"))?;
    // Refused now, as it would be billed once the model has run.
    let is_scalar = |spec: &&TensorSpec| matches!(spec.dims.as_deref(), Some([]));
    if let Some(spec) = signature.outputs.iter().find(is_scalar).filter(|_| layout == Layout::Rows) {
        return Err(bad!("output {spec} has no rows; send 'inputs' instead of 'instances'"));
    }
    Ok((inputs.finish()?, layout))
}

fn find_inputs(body: &[u8], sketch: &mut Sketch) -> Result<()> {
    let by_name = |reader: &mut Reader, sketch: &mut Sketch| {
        reader.object(|reader, name| match is_named(reader.clone()) {
            true => sketch.add(name, tensor_proto::datatype(reader)?).map(drop),
            false => sketch.add_guessed(name, reader),
        })
    };
    Reader::new(body).object(|reader, key| match key {
        "instances" if reader.first_element().is_some_and(is_named) => reader.array(|row| by_name(row, sketch)),
        "inputs" if is_named(reader.clone()) => by_name(reader, sketch),
        "instances" | "inputs" => sketch.add_guessed(UNNAMED, reader),
        _ => reader.skip(),
    })
}

fn read_columns(reader: &mut Reader, signature: &Signature, inputs: &mut Inputs) -> Result<()> {
    if !is_named(reader.clone()) {
        return read_unnamed(reader, signature, inputs);
    }
    reader.object(|reader, name| {
        inputs.put(position("input", &signature.inputs, name)?, |spec| match is_named(reader.clone()) {
            true => tensor_proto::read(reader, spec),
            false => read_tensor(reader, spec),
        })
    })
}

fn read_rows(reader: &mut Reader, signature: &Signature, inputs: &mut Inputs) -> Result<()> {
    if !reader.first_element().is_some_and(is_named) {
        return read_unnamed(reader, signature, inputs);
    }
    let (mut columns, mut rows): (Vec<_>, _) =
        (signature.inputs.iter().map(|spec| Values::no_rows(spec.datatype)).collect(), 0);
    reader.array(|reader| {
        rows += 1;
        reader.object(|reader, name| {
            let index = position("input", &signature.inputs, name)?;
            columns[index].read_row(reader).map_err(|error| bad!("input '{name}' of instance {rows}: {error}"))
        })?;
        match columns.iter().zip(&signature.inputs).find(|(column, _)| column.rows() != rows) {
            Some((_, spec)) => Err(bad!("instance {rows} must have the input {spec} exactly once")),
            None => Ok(()),
        }
    })?;
    columns.into_iter().enumerate().try_for_each(|(index, values)| inputs.put(index, |spec| as_nested(values, spec)))
}

fn read_unnamed(reader: &mut Reader, signature: &Signature, inputs: &mut Inputs) -> Result<()> {
    if signature.inputs.len() != 1 {
        return Err(bad!("the inputs must be named; {}", offer("input", &signature.inputs)));
    }
    inputs.put(0, |spec| read_tensor(reader, spec))
}

fn read_tensor(reader: &mut Reader, spec: &TensorSpec) -> std::result::Result<Tensor, String> {
    as_nested(Values::read(reader, spec.datatype).map_err(|error| format!("is not valid: {error}"))?, spec)
}

fn as_nested(values: Values, spec: &TensorSpec) -> std::result::Result<Tensor, String> {
    let shape = values.nesting().clone();
    spec.check_shape(&shape)?;
    values.into_tensor(shape)
}

/// Whether an object comes next, other than the `{"b64": ...}` that stands for one string.
fn is_named(mut reader: Reader) -> bool {
    reader.first_key().is_some_and(|key| key != "b64")
}

/// The most that brackets, and names repeated in every row, add to an answer.
pub fn overhead(signature: &Signature, outputs: &[Tensor]) -> usize {
    let of_one = |(name, tensor): (&str, &Tensor)| {
        let arrays: usize = (0..tensor.shape.len()).map(|axes| tensor.shape[..axes].iter().product::<usize>()).sum();
        let names = if outputs.len() > 1 { tensor.shape.first().copied().unwrap_or(1) } else { 0 };
        (3 * arrays).saturating_add(names.saturating_mul(name.len() + 4))
    };
    signature.name_each(outputs).map(of_one).fold(0, usize::saturating_add)
}

/// Outputs that turn out not to share their rows are written whole, under their names.
pub fn encode(signature: &Signature, layout: Layout, outputs: Vec<Tensor>) -> Vec<u8> {
    let write = |out: &mut Vec<u8>, tensors: &[Tensor], skipped_axes: usize| {
        let value = |out: &mut Vec<u8>, (name, tensor): (&str, &Tensor)| {
            write_nested(tensor, &tensor.shape[skipped_axes..], name.ends_with("_bytes"), out);
        };
        match tensors {
            [_] => signature.name_each(tensors).for_each(|only| value(out, only)),
            _ => object(out, signature.name_each(tensors).map(|pair| (pair.0, pair)), value),
        }
    };
    let (mut body, key) = (Vec::new(), if layout == Layout::Rows { "predictions" } else { "outputs" });
    let in_rows = layout == Layout::Rows && outputs.len() > 1;
    object(&mut body, [(key, ())].into_iter(), |out, ()| {
        match in_rows.then(|| Splitter::new(outputs.clone())).flatten() {
            Some(mut rows) => list(out, 0..rows.remaining(), |out, _| write(out, &rows.take(1), 1)),
            None => write(out, &outputs, 0),
        }
    });
    body
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Dim, testing};

    fn echo(names: &[(&str, Datatype, usize)], request: &str) -> String {
        let spec = |&(name, datatype, rank): &(&str, _, _)| TensorSpec {
            name: name.into(),
            datatype,
            dims: Some(vec![Dim::Variable(String::new()); rank]),
        };
        let specs: Vec<_> = names.iter().map(spec).collect();
        let signature = Signature { inputs: specs.clone(), outputs: specs, ..Signature::default() };
        match decode(request.as_bytes(), &signature) {
            Ok((tensors, layout)) => String::from_utf8(encode(&signature, layout, tensors)).unwrap(),
            Err(error) => error.0,
        }
    }

    #[test]
    fn each_form_is_answered_in_kind() {
        let (one, two) =
            (&[("x", Datatype::Fp32, 2)][..], &[("x", Datatype::Int64, 2), ("y_bytes", Datatype::Bytes, 1)][..]);
        for (model, request, expected) in [
            (one, r#"{"instances": [[1, NaN]]}"#, r#"{"predictions":[[1.0,NaN]]}"#),
            (one, r#"{"instances": [{"x": [1]}, {"x": [2]}]}"#, r#"{"predictions":[[1.0],[2.0]]}"#),
            (one, r#"{"signature_name": "", "inputs": [[1]]}"#, r#"{"outputs":[[1.0]]}"#),
            (
                two,
                r#"{"instances": [{"y_bytes": {"b64": "aGk="}, "x": [7]}]}"#,
                r#"{"predictions":[{"x":[7],"y_bytes":{"b64":"aGk="}}]}"#,
            ),
            (
                two,
                r#"{"inputs": {"x": [[7]], "y_bytes": ["hi", ""]}}"#,
                r#"{"outputs":{"x":[[7]],"y_bytes":[{"b64":"aGk="},{"b64":""}]}}"#,
            ),
            (
                one,
                r#"{"inputs": {"x": {"dtype": "DT_FLOAT", "tensorShape": {"dim": [{"size": "1"}, {"size": "1"}]}, "floatVal": ["NaN"]}}}"#,
                r#"{"outputs":[[NaN]]}"#,
            ),
            (one, r#"{"instances": [1, 2]}"#, "input 'x' has shape [2], expected [-1, -1]"),
            (
                one,
                r#"{"instances": [{"x": [1]}, {"x": [2, 3]}]}"#,
                "input 'x' of instance 2: expected the shape [1] of the rows before, found [2]",
            ),
            (
                two,
                r#"{"instances": [{"x": [1]}]}"#,
                "instance 1 must have the input 'y_bytes' (BYTES [-1]) exactly once",
            ),
            (one, r#"{"instances": [[1]], "inputs": [[1]]}"#, "give either 'instances' or 'inputs', once"),
        ] {
            assert_eq!(echo(model, request), expected);
        }
    }

    #[test]
    fn an_answer_reads_back_as_a_request_and_damage_never_panics() {
        testing::for_seeds(1000, |rng| {
            let (rows, integer) = (rng.usize(1..4), Datatype::Int64);
            let mut tensor = |_| {
                let shape: Vec<_> = [rows].into_iter().chain((0..rng.usize(0..3)).map(|_| rng.usize(1..3))).collect();
                testing::tensor(rng, integer, &shape)
            };
            let tensors: Vec<_> = (0..rows).map(&mut tensor).collect();
            let signature = testing::identity(&tensors);
            for (layout, answer, request) in
                [(Layout::Rows, "predictions", "instances"), (Layout::Columns, "outputs", "inputs")]
            {
                let body =
                    String::from_utf8(encode(&signature, layout, tensors.clone())).unwrap().replace(answer, request);
                assert_eq!(decode(body.as_bytes(), &signature), Ok((tensors.clone(), layout)), "{body}");
                let _ = decode(&testing::damage(rng, body.as_bytes()), &signature);
            }
        });
    }
}
