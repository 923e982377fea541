//! Texts in, unit vectors out: a tokenizer, an ONNX encoder and pooling.

mod config;

use std::path::Path;

use anser_tensor::{Datatype, Dim, Signature, Tensor, TensorSpec, openai::normalise, text::Passage};
use tokenizers::{Tokenizer, TruncationParams};

use self::config::{Config, Pooling};
use crate::{
    engine::OnnxModel,
    model::Model,
    tokens::{self, BYTES_PER_TOKEN, INPUTS, Tokens, floats, groups, invalid},
};

/// In order of preference. The first is pooled already.
const OUTPUTS: [&str; 3] = ["sentence_embedding", "last_hidden_state", "token_embeddings"];

pub struct Embedder {
    encoder: OnnxModel,
    tokenizer: Tokenizer,
    config: Config,
    output: usize,
    signature: Signature,
}

impl Embedder {
    /// A classifier has a tokenizer too, and is served as the plain ONNX model that it is.
    pub fn suits(encoder: &Signature) -> bool {
        let takes_tokens = encoder.inputs.iter().any(|spec| spec.name == INPUTS[0]);
        takes_tokens && chosen_output(encoder).is_some()
    }

    pub fn new(folder: &Path, encoder: OnnxModel, mut tokenizer: Tokenizer) -> Result<Self, String> {
        let (config, output) = (Config::read(folder)?, chosen_output(encoder.signature()).unwrap_or(0));
        tokens::check_inputs(&encoder, "an embedding model")?;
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

    /// For texts that are sorted by length.
    fn encode(&mut self, texts: &[&[u32]]) -> Result<Tensor, String> {
        let texts: Vec<_> = texts.iter().map(|ids| Tokens { ids, types: &[] }).collect();
        Ok(tokens::run(&mut self.encoder, &texts)?.swap_remove(self.output))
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
        let may_pad = tokens::may_pad(&self.encoder);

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
