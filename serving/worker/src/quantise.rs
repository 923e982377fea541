//! Rewrites an ONNX graph so that its matrix products with constant weights run in 8-bit integers.
//!
//! No weight is read here. The rounding is written as further nodes, which the engine folds into
//! constants as it loads the model. Activations are scaled anew in each run.

use std::collections::HashSet;

use prost::{
    DecodeError, Message,
    encoding::{self, DecodeContext, WireType},
};

/// Seven bits, as the sums of eight overflow on x86 processors that lack VNNI.
const LEVELS: f32 = 63.0;
/// Smaller products gain nothing.
const MIN_WEIGHTS: i64 = 1024;
const CONTRIB_DOMAIN: &str = "com.microsoft";
const PREFIX: &str = "anser/int8";

// From onnx.proto.
const MODEL_GRAPH: u32 = 7;
const MODEL_OPSET: u32 = 8;
const GRAPH_NODE: u32 = 1;
const GRAPH_INITIALIZER: u32 = 5;
const FLOAT: i32 = 1;
const INT8: i64 = 3;
const INT64: i32 = 7;
const ATTRIBUTE_INT: i32 = 2;
const ATTRIBUTE_INTS: i32 = 7;

/// Returns the new model, or why there is none.
pub fn to_int8(model: &[u8]) -> Result<Vec<u8>, String> {
    let malformed = |error| format!("the file is not an ONNX model: {error}");
    let Model { graph, opsets } = Model::decode(model).map_err(malformed)?;
    let opset = opsets.iter().find(|it| matches!(it.domain.as_str(), "" | "ai.onnx")).map_or(0, |it| it.version);
    if opset < 11 {
        return Err(format!("INT8 needs ONNX opset 11 or later, and the model has {opset}"));
    }
    let suits = |tensor: &&Initializer| match tensor.dims[..] {
        [rows, columns] => tensor.datatype == FLOAT && rows.saturating_mul(columns) >= MIN_WEIGHTS,
        _ => false,
    };
    let weights = graph.iter().flat_map(|graph| &graph.initializers).filter(suits).map(|it| it.name.as_str());
    let mut rewriter = Rewriter { weights: weights.collect(), opset, products: 0 };

    let mut out = replace_fields(model, MODEL_GRAPH, |graph, out| {
        let mut graph = replace_fields(graph, GRAPH_NODE, |node, out| rewriter.rewrite(node, out))?;
        constants().iter().for_each(|constant| encoding::message::encode(GRAPH_INITIALIZER, constant, &mut graph));
        encoding::bytes::encode(MODEL_GRAPH, &graph, out);
        Ok(true)
    })
    .map_err(malformed)?;
    if rewriter.products == 0 {
        return Err("the model has no matrix product with constant FP32 weights, which is what INT8 speeds up".into());
    }
    if opsets.iter().all(|opset| opset.domain != CONTRIB_DOMAIN) {
        encoding::message::encode(MODEL_OPSET, &Opset { domain: CONTRIB_DOMAIN.into(), version: 1 }, &mut out);
    }
    Ok(out)
}

/// Copies a message byte for byte, but for the fields numbered `tag` in whose place `replace` writes something.
fn replace_fields(
    mut message: &[u8],
    tag: u32,
    mut replace: impl FnMut(&[u8], &mut Vec<u8>) -> Result<bool, DecodeError>,
) -> Result<Vec<u8>, DecodeError> {
    let mut out = Vec::with_capacity(message.len() + message.len() / 16);
    while !message.is_empty() {
        let field = message;
        let (found, wire_type) = encoding::decode_key(&mut message)?;
        let mut value = message;
        encoding::skip_field(wire_type, found, &mut message, DecodeContext::default())?;
        let replaced = (found, wire_type) == (tag, WireType::LengthDelimited) && {
            let length = prost::decode_length_delimiter(&mut value)?;
            replace(&value[..length], &mut out)?
        };
        if !replaced {
            out.extend_from_slice(&field[..field.len() - message.len()]);
        }
    }
    Ok(out)
}

struct Rewriter<'a> {
    weights: HashSet<&'a str>,
    opset: i64,
    products: usize,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, node: &[u8], out: &mut Vec<u8>) -> Result<bool, DecodeError> {
        let node = Node::decode(node)?;
        let ([input, weights, bias @ ..], [output]) = (&node.inputs[..], &node.outputs[..]) else { return Ok(false) };
        if !node.is_plain_product() || !self.weights.contains(weights.as_str()) {
            return Ok(false);
        }
        self.products += 1;
        let mut add = |operator: &str, inputs: &[&str], attributes: Vec<Attribute>, output: Option<&String>| {
            let output = output.cloned().unwrap_or_else(|| format!("{PREFIX}/{}/{}", self.products, out.len()));
            let node = Node {
                inputs: inputs.iter().map(|&name| name.into()).collect(),
                outputs: vec![output.clone()],
                operator: operator.into(),
                attributes,
                domain: if operator == "DynamicQuantizeMatMul" { CONTRIB_DOMAIN } else { "" }.into(),
            };
            encoding::message::encode(GRAPH_NODE, &node, out);
            output
        };
        let [levels, tiny, first_axis] = constants().map(|constant| constant.name);
        let is_transposed = node.attributes.iter().any(|it| it.name == "transB" && it.integer() != 0);
        let weights = if is_transposed { &add("Transpose", &[weights], vec![], None) } else { weights };

        // Each column gets a scale of its own.
        let (sizes, flat) = (add("Abs", &[weights], vec![], None), Attribute::int("keepdims", 0));
        let peaks = match self.opset {
            ..18 => add("ReduceMax", &[&sizes], vec![flat, Attribute::ints("axes", &[0])], None),
            _ => add("ReduceMax", &[&sizes, &first_axis], vec![flat], None),
        };
        let peaks = add("Max", &[&peaks, &tiny], vec![], None);
        let scales = add("Div", &[&peaks, &levels], vec![], None);
        let scaled = add("Div", &[weights, &scales], vec![], None);
        let rounded = add("Round", &[&scaled], vec![], None);
        let integers = add("Cast", &[&rounded], vec![Attribute::int("to", INT8)], None);

        let bias = bias.first().filter(|name| !name.is_empty());
        let product_name = bias.is_none().then_some(output);
        let product = add("DynamicQuantizeMatMul", &[input, &integers, &scales], vec![], product_name);
        bias.map(|bias| add("Add", &[&product, bias], vec![], Some(output)));
        Ok(true)
    }
}

fn constants() -> [Initializer; 3] {
    let named = |name, datatype| Initializer { name: format!("{PREFIX}/{name}"), datatype, ..Initializer::default() };
    [
        Initializer { floats: vec![LEVELS], ..named("levels", FLOAT) },
        // Keeps a column of zeros from being divided by zero.
        Initializer { floats: vec![1e-30], ..named("tiny", FLOAT) },
        Initializer { dims: vec![1], integers: vec![0], ..named("first_axis", INT64) },
    ]
}

#[derive(Message)]
struct Model {
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    opsets: Vec<Opset>,
}

#[derive(Message)]
struct Opset {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "5")]
    initializers: Vec<Initializer>,
}

#[derive(Message)]
struct Initializer {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    datatype: i32,
    #[prost(float, repeated, tag = "4")]
    floats: Vec<f32>,
    #[prost(int64, repeated, tag = "7")]
    integers: Vec<i64>,
    #[prost(string, tag = "8")]
    name: String,
}

#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    outputs: Vec<String>,
    #[prost(string, tag = "4")]
    operator: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    domain: String,
}

impl Node {
    /// Whether it is `input × weights`, with perhaps a bias and the weights transposed.
    fn is_plain_product(&self) -> bool {
        let is_plain = |attribute: &Attribute| match attribute.name.as_str() {
            "alpha" | "beta" => attribute.float == 1.0,
            "transA" => attribute.integer() == 0,
            other => other == "transB",
        };
        matches!((self.domain.as_str(), self.operator.as_str()), ("" | "ai.onnx", "MatMul" | "Gemm"))
            && self.attributes.iter().all(is_plain)
    }
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, tag = "2")]
    float: f32,
    #[prost(int64, optional, tag = "3")]
    integer: Option<i64>,
    #[prost(int64, repeated, tag = "8")]
    integers: Vec<i64>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

impl Attribute {
    fn int(name: &str, value: i64) -> Self {
        Self { name: name.into(), integer: Some(value), kind: ATTRIBUTE_INT, ..Self::default() }
    }

    fn ints(name: &str, values: &[i64]) -> Self {
        Self { name: name.into(), integers: values.into(), kind: ATTRIBUTE_INTS, ..Self::default() }
    }
}
