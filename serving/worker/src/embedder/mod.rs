//! Texts in, unit vectors out: a tokenizer, an ONNX encoder and pooling.

mod config;

use std::path::Path;

use anser_tensor::{Datatype, Dim, Signature, Tensor, TensorSpec, openai::normalise, text::Passage};
use half::f16;
use tokenizers::{Tokenizer, TruncationParams};

use self::config::{Config, Pooling};
use crate::{engine::OnnxModel, model::Model};

pub const TOKENIZER: &str = "tokenizer.json";
const INPUTS: [&str; 4] = ["input_ids", "attention_mask", "token_type_ids", "position_ids"];
/// In order of preference. The first is pooled already.
const OUTPUTS: [&str; 3] = ["sentence_embedding", "last_hidden_state", "token_embeddings"];
/// The most tokens in one run, padding included. Larger runs are no faster, and need more memory.
const TOKEN_BUDGET: usize = 1024;
/// Text beyond this many bytes for each token that the model reads is not even tokenised.
const BYTES_PER_TOKEN: usize = 64;

pub struct Embedder {
    encoder: OnnxModel,
    tokenizer: Tokenizer,
    config: Config,
    output: usize,
    signature: Signature,
}

fn invalid(error: tokenizers::Error) -> String {
    format!("{TOKENIZER} is not valid: {error}")
}

pub fn read_tokenizer(folder: &Path) -> Result<Tokenizer, String> {
    Tokenizer::from_file(folder.join(TOKENIZER)).map_err(invalid)
}

impl Embedder {
    /// A classifier has a tokenizer too, and is served as the plain ONNX model that it is.
    pub fn suits(encoder: &Signature) -> bool {
        let takes_tokens = encoder.inputs.iter().any(|spec| spec.name == INPUTS[0]);
        takes_tokens && chosen_output(encoder).is_some()
    }

    pub fn new(folder: &Path, encoder: OnnxModel, mut tokenizer: Tokenizer) -> Result<Self, String> {
        let (config, output) = (Config::read(folder)?, chosen_output(encoder.signature()).unwrap_or(0));
        if let Some(spec) = encoder.signature().inputs.iter().find(|spec| !INPUTS.contains(&spec.name.as_str())) {
            return Err(format!("an embedding model cannot have the input {spec}"));
        }
        if config.has_dense_layer && encoder.signature().outputs[output].name != OUTPUTS[0] {
            return Err(format!(
                "modules.json has a Dense step, so the ONNX file must have the output '{}'",
                OUTPUTS[0]
            ));
        }
        let truncation = TruncationParams { max_length: config.max_tokens, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(invalid)?;

        let mut embedder = Self { encoder, tokenizer, config, output, signature: Signature::default() };
        let width = match embedder.encoder.signature().outputs[output].dims.as_deref() {
            Some([.., Dim::Fixed(width)]) => *width,
            _ => embedder.encode(&[&[0]])?.shape().last().copied().unwrap_or(0),
        };
        let (rows, max_tokens) = (Dim::Variable("texts".into()), Some(embedder.config.max_tokens as u32));
        let inputs =
            vec![TensorSpec { name: "text".into(), datatype: Datatype::Bytes, dims: Some(vec![rows.clone()]) }];
        let outputs = vec![TensorSpec {
            name: "embedding".into(),
            datatype: Datatype::Fp32,
            dims: Some(vec![rows, Dim::Fixed(width)]),
        }];
        embedder.signature = Signature { inputs, outputs, max_tokens, ..Signature::default() };
        Ok(embedder)
    }

    fn tokenise(&self, element: &[u8]) -> Result<Vec<u32>, String> {
        let mut ids = match Passage::of(element).ok_or("input 'text' must be UTF-8")? {
            Passage::Ids(ids) => ids,
            Passage::Text(text) => {
                // Trimmed as sentence-transformers does.
                let text = text.trim();
                let text = &text[..text.floor_char_boundary(self.config.max_tokens * BYTES_PER_TOKEN)];
                let text = if self.config.lower_case { &text.to_lowercase() } else { text };
                self.tokenizer
                    .encode_fast(text, true)
                    .map_err(|error| format!("a text cannot be tokenised: {error}"))?
                    .get_ids()
                    .to_vec()
            }
        };
        ids.truncate(self.config.max_tokens);
        if ids.is_empty() { Err("a text has no tokens".into()) } else { Ok(ids) }
    }

    /// Runs the encoder on texts that are sorted by length, padded on the right to the last.
    fn encode(&mut self, texts: &[&[u32]]) -> Result<Tensor, String> {
        let length = texts.last().map_or(0, |longest| longest.len());
        let input = |spec: &TensorSpec| {
            let (mut data, width) = (Vec::new(), spec.datatype.width().unwrap_or(0));
            for (ids, position) in texts.iter().flat_map(|ids| (0..length).map(move |position| (ids, position))) {
                let value: u64 = match spec.name.as_str() {
                    "input_ids" => ids.get(position).copied().unwrap_or(0).into(),
                    "attention_mask" => (position < ids.len()).into(),
                    "position_ids" => position as u64,
                    _ => 0,
                };
                data.extend(&value.to_le_bytes()[..width]);
            }
            Tensor::new(spec.datatype, [texts.len(), length][..].into(), data.into())
                .map_err(|error| format!("input {spec} {error}"))
        };
        let inputs = self.encoder.signature().inputs.iter().map(input).collect::<Result<Vec<_>, _>>()?;
        Ok(self.encoder.run(&inputs)?.swap_remove(self.output))
    }
}

impl Model for Embedder {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let texts =
            inputs.iter().flat_map(Tensor::strings).map(|text| self.tokenise(text)).collect::<Result<Vec<_>, _>>()?;
        let width = self.signature.outputs[0].wire_shape()[1] as usize;
        let may_pad = self.encoder.signature().inputs.iter().any(|spec| spec.name == "attention_mask");

        let mut vectors = vec![0.0; texts.len() * width];
        for group in groups(&texts.iter().map(Vec::len).collect::<Vec<_>>(), may_pad) {
            let states = self.encode(&group.iter().map(|&row| &texts[row][..]).collect::<Vec<_>>())?;
            let longest = group.last().map_or(0, |&row| texts[row].len());
            let (pooling, stride) = match *states.shape() {
                [rows, found] if [rows, found] == [group.len(), width] => (Pooling::First, width),
                [rows, tokens, found] if [rows, tokens, found] == [group.len(), longest, width] => {
                    (self.config.pooling, longest * width)
                }
                ref shape => {
                    return Err(format!("the encoder's output has the shape {shape:?}, which holds no embeddings"));
                }
            };
            for (&row, states) in group.iter().zip(floats(&states)?.chunks(stride.max(1))) {
                let vector = &mut vectors[row * width..][..width];
                pooling.apply(&states[..stride.min(texts[row].len() * width)], vector);
                normalise(vector);
            }
        }
        let vectors: Vec<u8> = vectors.into_iter().flat_map(f32::to_le_bytes).collect();
        let counts: Vec<u8> = texts.iter().flat_map(|ids| (ids.len() as u32).to_le_bytes()).collect();
        let vectors = Tensor::new(Datatype::Fp32, [texts.len(), width][..].into(), vectors.into());
        let counts = Tensor::new(Datatype::Uint32, [texts.len()][..].into(), counts.into());
        [vectors, counts].into_iter().collect::<Result<_, _>>().map_err(|error| format!("the embedding {error}"))
    }
}

fn chosen_output(encoder: &Signature) -> Option<usize> {
    OUTPUTS.iter().find_map(|&name| encoder.outputs.iter().position(|spec| spec.name == name))
}

fn floats(tensor: &Tensor) -> Result<Vec<f32>, String> {
    match tensor.datatype() {
        Datatype::Fp32 => Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()),
        Datatype::Fp16 => {
            Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).into()).collect())
        }
        other => Err(format!("the encoder's output is {other}, expected FP32 or FP16")),
    }
}

/// Sorts the rows by length into runs that keep to the token budget, and of which at most a tenth is padding.
fn groups(lengths: &[usize], may_pad: bool) -> Vec<Vec<usize>> {
    let mut rows: Vec<_> = (0..lengths.len()).collect();
    rows.sort_by_key(|&row| lengths[row]);
    let (mut groups, mut real) = (Vec::<Vec<usize>>::new(), 0);
    for row in rows {
        real += lengths[row];
        let fits = |group: &&mut Vec<usize>| {
            let padded = (group.len() + 1) * lengths[row];
            padded <= TOKEN_BUDGET && padded - real <= if may_pad { padded / 10 } else { 0 }
        };
        match groups.last_mut().filter(fits) {
            Some(group) => group.push(row),
            None => {
                groups.push(vec![row]);
                real = lengths[row];
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_runs_once_within_the_budget_and_with_little_padding() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (longest, may_pad) = (rng.usize(1..1500), rng.bool());
            let lengths: Vec<_> = (0..rng.usize(0..200)).map(|_| rng.usize(1..=longest)).collect();
            let groups = groups(&lengths, may_pad);
            for group in &groups {
                let (real, padded) = (
                    group.iter().map(|&row| lengths[row]).sum::<usize>(),
                    group.len() * lengths[group[group.len() - 1]],
                );
                assert!(group.len() == 1 || padded <= TOKEN_BUDGET, "seed {seed}");
                assert!(padded - real <= if may_pad { padded / 10 } else { 0 }, "seed {seed}");
            }
            let mut rows = groups.concat();
            rows.sort_unstable();
            assert!(rows.into_iter().eq(0..lengths.len()), "seed {seed}");
        }
        assert_eq!(groups(&[20, 100, 21, 20], true), [vec![0, 3, 2], vec![1]]);
    }
}
