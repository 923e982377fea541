use bytes::Bytes;
use fastrand::Rng;

use super::*;
use crate::{BadRequest, Datatype, Dim, Served, Signature, Tensor, TensorSpec, testing};

/// A model with input and output `x`; -1 is a variable axis.
fn model(datatype: Datatype, dims: &[i64]) -> Signature {
    let dim = |&size: &i64| usize::try_from(size).map_or(Dim::Variable(String::new()), Dim::Fixed);
    let spec = TensorSpec { name: "x".into(), datatype, dims: Some(dims.iter().map(dim).collect()) };
    Signature { inputs: vec![spec.clone()], outputs: vec![spec], ..Signature::default() }
}

fn served(signature: &Signature) -> Served<'_> {
    Served { name: "m", version: 1, signature, batched: true }
}

/// Sends one input through an identity model, and returns the answer's data or the error.
fn echo(signature: &Signature, input: &str) -> String {
    match decode(format!(r#"{{"inputs":[{input}]}}"#).into(), None, signature) {
        Err(BadRequest(message)) => message,
        Ok(request) => {
            let body = String::from_utf8(encode(served(signature), &request.wanted, &request.inputs).body).unwrap();
            body.split_once(r#""data":"#).unwrap().1.strip_suffix("}]}").unwrap().to_owned()
        }
    }
}

#[track_caller]
fn check(datatype: Datatype, shape: &[usize], data: &str, expected: &str) {
    let signature = model(datatype, &vec![-1; shape.len()]);
    let described = format!(r#""name":"x","datatype":"{datatype}","shape":{shape:?}"#);
    for input in [format!(r#"{{{described},"data":{data}}}"#), format!(r#"{{"data": {data}, {described}}}"#)] {
        let got = echo(&signature, &input);
        let refused = got.starts_with("input 'x'") && !expected.starts_with('[') && got.contains(expected);
        assert!(got == expected || refused, "{input}\n gave {got}");
    }
}

#[test]
fn integers_keep_every_digit_and_their_range() {
    check(Datatype::Int64, &[2], "[9007199254740993, -9223372036854775808]", "[9007199254740993,-9223372036854775808]");
    check(Datatype::Uint64, &[1], "[18446744073709551615]", "[18446744073709551615]");
    check(Datatype::Int32, &[2], "[1.0, -0]", "[1,0]");
    check(Datatype::Int64, &[1], "[1.5]", "expected a whole number");
    check(Datatype::Int64, &[1], "[1.05]", "expected a whole number");
    check(Datatype::Uint8, &[1], "[300]", "from 0 to 255 (UINT8)");
    check(Datatype::Uint8, &[1], "[-1]", "from 0 to 255 (UINT8)");
}

#[test]
fn floats_have_bare_non_finite_values() {
    check(Datatype::Fp32, &[4], "[NaN, -Infinity, Infinity, 1e-1]", "[NaN,-Infinity,Infinity,0.1]");
    check(Datatype::Fp16, &[1], "[0.5]", "[0.5]");
    check(Datatype::Fp32, &[1], "[1e39]", "in the range of FP32");
    check(Datatype::Fp16, &[1], "[70000]", "in the range of FP16");
    check(Datatype::Fp64, &[3], r#"[1, "NaN", 2]"#, "[1.0,NaN,2.0]");
    check(Datatype::Fp32, &[1], "[null]", "expected a number");
    check(Datatype::Fp32, &[1], r#"["1"]"#, "expected a number");
}

#[test]
fn nesting_must_agree_with_the_shape() {
    check(Datatype::Int8, &[2, 3], "[[1,2,3],[4,5,6]]", "[1,2,3,4,5,6]");
    check(Datatype::Int8, &[1, 2, 2], "[[1,2],[3,4]]", "[1,2,3,4]");
    check(Datatype::Int8, &[], "7", "[7]");
    check(Datatype::Int8, &[2, 0], "[[],[]]", "[]");
    check(Datatype::Int8, &[2, 3], "[[1,2],[3,4],[5,6]]", "nested as [3, 2]");
    check(Datatype::Int8, &[2, 2], "[[1],[2,3,4]]", "in every nested array");
    check(Datatype::Int8, &[3], "[1,[2,3]]", "expected a whole number");
    check(Datatype::Int8, &[3], "[[1,2],3]", "expected an array");
    check(Datatype::Bytes, &[59], r#"["one"]"#, "has 1 elements, but shape [59] needs 59");
    check(Datatype::Fp32, &[1 << 40, 1 << 40], "[]", "too large");
    check(Datatype::Fp32, &[0, 1 << 62], "[]", "too large");
}

#[test]
fn errors_name_the_tensor_and_what_was_expected() {
    let signature = model(Datatype::Fp32, &[-1, 2]);
    let valid = r#"{"name":"x","datatype":"FP32","shape":[1,2],"data":[1,2]}"#;
    for (input, expected) in [
        (valid.replace("FP32", "FP64"), "input 'x' has datatype FP64, expected FP32"),
        (valid.replace("[1,2],", "[2],"), "input 'x' has shape [2], expected [-1, 2]"),
        (valid.replace("\"x\"", "\"z\""), "input 'z': unknown name; the model's inputs are 'x' (FP32 [-1, 2])"),
        (valid.replace("\"data\"", "\"values\""), "input 'x' needs either 'data' or the parameter 'binary_data_size'"),
        (format!("{valid},{valid}"), "input 'x' is given twice"),
        (String::new(), "input 'x' (FP32 [-1, 2]) is missing"),
        (format!("{{\"extra\":{}", "[".repeat(100_000)), "the JSON is nested more than 64 deep"),
    ] {
        assert_eq!(echo(&signature, &input), expected);
    }
}

#[test]
fn a_raw_body_settles_the_open_dimension() {
    let shape = |dims: &[i64], bytes: usize| {
        let request = decode(vec![0; bytes].into(), Some(0), &model(Datatype::Fp32, dims));
        request.ok().map(|request| request.inputs[0].shape().to_vec())
    };
    assert_eq!(shape(&[-1, 3], 24), Some(vec![2, 3]));
    assert_eq!(shape(&[-1, -1], 24), Some(vec![1, 6]));
    assert_eq!(shape(&[-1, 3], 25), None);
    assert_eq!(shape(&[-1, -1, -1], 24), None);
}

/// A response differs from a request in one key, so the encoder can write requests too.
fn random_request(rng: &mut Rng) -> (Signature, Vec<Tensor>, Response) {
    let tensors: Vec<_> = (0..rng.usize(1..4)).map(|_| testing::any_tensor(rng)).collect();
    let signature = testing::identity(&tensors);
    let outputs =
        (0..tensors.len()).map(|index| WantedOutput { index, binary: Some(rng.bool()), classes: None }).collect();
    let mut wanted = Wanted { id: Some("é\n".into()), outputs, ..Wanted::default() };
    rng.shuffle(&mut wanted.outputs);
    let mut response = encode(served(&signature), &wanted, &tensors);
    let key = response.body.windows(9).position(|window| window == br#""outputs""#).unwrap();
    response.body[key..key + 9].copy_from_slice(br#" "inputs""#);
    (signature, tensors, response)
}

/// JSON has one NaN, so every other bit must survive but a NaN's payload.
fn without_nan_payloads(tensor: &Tensor) -> Vec<Option<&[u8]>> {
    let is_nan = |bytes: &[u8]| match tensor.datatype {
        Datatype::Fp16 => half::f16::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
        Datatype::Bf16 => half::bf16::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
        Datatype::Fp32 => f32::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
        Datatype::Fp64 => f64::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
        _ => false,
    };
    let elements = tensor.data.chunks(tensor.datatype.width().unwrap_or(1));
    elements.map(|bytes| (!is_nan(bytes)).then_some(bytes)).collect()
}

#[test]
fn any_tensors_survive_json_and_binary() {
    testing::for_seeds(2000, |rng| {
        let (signature, tensors, Response { body, json_length }) = random_request(rng);
        let request = decode(body.into(), json_length, &signature).unwrap();
        assert_eq!(request.wanted.id.as_deref(), Some("é\n"));
        assert_eq!(request.inputs.len(), tensors.len());
        for (got, sent) in request.inputs.iter().zip(&tensors) {
            assert_eq!((got.datatype, &got.shape), (sent.datatype, &sent.shape));
            assert_eq!(without_nan_payloads(got), without_nan_payloads(sent));
        }
    });
}

#[test]
fn a_damaged_request_is_refused_or_yields_sound_tensors() {
    let mut refused = 0;
    testing::for_seeds(5000, |rng| {
        let (signature, _, Response { body, json_length }) = random_request(rng);
        match decode(Bytes::from(testing::damage(rng, &body)), json_length, &signature) {
            Ok(request) => {
                for Tensor { datatype, shape, data, .. } in request.inputs {
                    Tensor::new(datatype, shape, data).unwrap();
                }
            }
            Err(_) => refused += 1,
        }
    });
    assert!(refused > 2500, "only {refused} were refused");
}

#[test]
fn classification_names_the_highest_values_of_each_row() {
    let signature =
        Signature { labels: vec!["cat".into(), "dog".into(), "eel".into()], ..model(Datatype::Fp32, &[-1, 3]) };
    let input = r#"{"name":"x","datatype":"FP32","shape":[2,3],"data":[1,3.3,NaN,2,2,-1]}],"outputs":[{"name":"x","parameters":{"classification":2}}"#;
    assert_eq!(echo(&signature, input), r#"["3.300000:1:dog","1.000000:0:cat","2.000000:0:cat","2.000000:1:dog"]"#);
}
