//! Classifiers that take raw text or pictures. `task.json` says which kind an ONNX model with the output `logits` is.

mod entities;
mod pictures;
mod texts;

use std::path::Path;

use anser_tensor::{Datatype, Dim, Signature, Tensor, TensorSpec, push_string};
use serde::Deserialize;
use tokenizers::Tokenizer;

use self::{pictures::PictureClassifier, texts::TextClassifier};
use crate::{
    engine::OnnxModel,
    model::{Model, read_text},
    tokens::floats,
};

const FILE: &str = "task.json";
const MAX_FILE_BYTES: u64 = 512 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
enum Kind {
    #[serde(rename = "text-classification")]
    Texts,
    #[serde(rename = "pair-classification")]
    Pairs,
    #[serde(rename = "token-classification")]
    Words,
    #[serde(rename = "image-classification")]
    Pictures,
}

#[derive(Deserialize)]
pub struct Task {
    #[serde(rename = "task")]
    kind: Kind,
    labels: Vec<String>,
    max_tokens: Option<u16>,
}

/// A network, with the names of its classes.
struct Head {
    network: OnnxModel,
    output: usize,
    labels: Vec<String>,
}

impl Task {
    pub fn read(folder: &Path) -> Result<Option<Self>, String> {
        let text = read_text(folder, FILE.as_ref(), MAX_FILE_BYTES)?;
        text.map(|text| serde_json::from_str(&text).map_err(|error| format!("{FILE} is not valid: {error}")))
            .transpose()
    }

    pub fn around(self, network: OnnxModel, tokenizer: Option<Tokenizer>) -> Result<Box<dyn Model>, String> {
        let outputs = &network.signature().outputs;
        let output = outputs.iter().position(|spec| spec.name == "logits");
        let output = output.ok_or_else(|| format!("a model with a {FILE} must have the output 'logits'"))?;
        let (shape, count) = (outputs[output].wire_shape(), self.labels.len());
        if count == 0 || shape.last().is_some_and(|&classes| classes >= 0 && classes as usize != count) {
            return Err(format!("{FILE} has {count} labels, and the output 'logits' has the shape {shape:?}"));
        }
        let head = Head { network, output, labels: self.labels };
        Ok(match self.kind {
            Kind::Pictures => Box::new(PictureClassifier::new(head)?),
            kind => {
                let tokenizer = tokenizer.ok_or("a model that takes text needs a tokenizer.json")?;
                Box::new(TextClassifier::new(head, kind, tokenizer, self.max_tokens)?)
            }
        })
    }
}

fn strings(name: &str) -> TensorSpec {
    TensorSpec { name: name.into(), datatype: Datatype::Bytes, dims: Some(vec![Dim::Variable("rows".into())]) }
}

fn string_tensor<T: AsRef<str>>(strings: impl ExactSizeIterator<Item = T>) -> Result<Tensor, String> {
    let (rows, mut data) = (strings.len(), Vec::new());
    strings.for_each(|string| push_string(&mut data, string.as_ref().as_bytes()));
    Tensor::new(Datatype::Bytes, [rows][..].into(), data.into()).map_err(|error| format!("the answer {error}"))
}

/// The first of the most likely, and its probability.
fn likeliest(probabilities: &[f32]) -> (usize, f32) {
    probabilities.iter().copied().enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
}

impl Head {
    /// For a model that gives each row a class.
    fn signature(&self, inputs: &[&str]) -> Signature {
        let dims = Some(vec![Dim::Variable("rows".into()), Dim::Fixed(self.labels.len())]);
        Signature {
            inputs: inputs.iter().copied().map(strings).collect(),
            outputs: vec![
                strings("label"),
                TensorSpec { name: "probabilities".into(), datatype: Datatype::Fp32, dims },
            ],
            labels: self.labels.clone(),
            ..Signature::default()
        }
    }

    /// The softmax of the logits, whose axes before that of the classes must be `leading`.
    fn probabilities(&self, outputs: &[Tensor], leading: &[usize]) -> Result<Vec<f32>, String> {
        let (logits, expected) = (&outputs[self.output], [leading, &[self.labels.len()]].concat());
        if logits.shape() != expected {
            return Err(format!("the output 'logits' has the shape {:?}, expected {expected:?}", logits.shape()));
        }
        let mut values = floats(logits)?;
        for row in values.chunks_mut(self.labels.len()) {
            let (_, largest) = likeliest(row);
            row.iter_mut().for_each(|value| *value = (*value - largest).exp());
            let sum: f32 = row.iter().sum();
            row.iter_mut().for_each(|value| *value /= sum);
        }
        Ok(values)
    }

    fn classes(&self, probabilities: &[f32]) -> Result<Vec<Tensor>, String> {
        let rows = probabilities.chunks(self.labels.len());
        let (shape, data) = ([rows.len(), self.labels.len()], probabilities.iter().flat_map(|it| it.to_le_bytes()));
        let all = Tensor::new(Datatype::Fp32, shape[..].into(), data.collect())
            .map_err(|error| format!("the answer {error}"))?;
        Ok(vec![string_tensor(rows.map(|row| &self.labels[likeliest(row).0]))?, all])
    }
}
