//! A class for a text, for a pair of texts, or for each word.

use anser_tensor::{Signature, Tensor};
use tokenizers::{Encoding, Tokenizer, TruncationParams};

use super::{Head, Kind, entities, string_tensor, strings};
use crate::{
    model::Model,
    tokens::{self, BYTES_PER_TOKEN, Tokens},
};

const DEFAULT_MAX_TOKENS: u16 = 512;
/// Leaves room for the special tokens.
const FEWEST_TOKENS: u16 = 8;

pub struct TextClassifier {
    head: Head,
    kind: Kind,
    tokenizer: Tokenizer,
    max_tokens: usize,
    signature: Signature,
}

impl TextClassifier {
    pub(super) fn new(
        head: Head,
        kind: Kind,
        mut tokenizer: Tokenizer,
        max_tokens: Option<u16>,
    ) -> Result<Self, String> {
        tokens::check_inputs(&head.network, "a text classifier")?;
        let max_tokens = max_tokens.unwrap_or(DEFAULT_MAX_TOKENS).max(FEWEST_TOKENS).into();
        let truncation = TruncationParams { max_length: max_tokens, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(tokens::invalid)?;
        let signature = match kind {
            Kind::Pairs => head.signature(&["text", "text_pair"]),
            Kind::Words => {
                Signature { inputs: vec![strings("text")], outputs: vec![strings("entities")], ..Default::default() }
            }
            _ => head.signature(&["text"]),
        };
        Ok(Self { head, kind, tokenizer, max_tokens, signature })
    }

    fn texts<'a>(&self, input: &'a Tensor) -> Result<Vec<&'a str>, String> {
        let cut = |text: &'a str| &text[..text.floor_char_boundary(self.max_tokens * BYTES_PER_TOKEN)];
        input.strings().map(|bytes| str::from_utf8(bytes).map(cut).map_err(|_| "a text must be UTF-8".into())).collect()
    }

    /// For each text, of the whole or of each token.
    fn probabilities(&mut self, texts: &[Encoding]) -> Result<Vec<Vec<f32>>, String> {
        let (lengths, mut all) = (Vec::from_iter(texts.iter().map(Encoding::len)), vec![Vec::new(); texts.len()]);
        if lengths.contains(&0) {
            return Err("a text has no tokens".into());
        }
        for group in tokens::groups(&lengths, tokens::may_pad(&self.head.network)) {
            let rows = group.iter().map(|&row| Tokens { ids: texts[row].get_ids(), types: texts[row].get_type_ids() });
            let outputs = tokens::run(&mut self.head.network, &rows.collect::<Vec<_>>())?;
            let axes = [group.len(), group.last().map_or(0, |&row| lengths[row])];
            let found = self.head.probabilities(&outputs, &axes[..if self.kind == Kind::Words { 2 } else { 1 }])?;
            group.iter().zip(found.chunks(found.len() / group.len())).for_each(|(&row, own)| all[row] = own.into());
        }
        Ok(all)
    }
}

impl Model for TextClassifier {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let columns = inputs.iter().map(|input| self.texts(input)).collect::<Result<Vec<_>, _>>()?;
        let encodings: tokenizers::Result<Vec<_>> = match &columns[..] {
            [texts] => texts.iter().map(|&text| self.tokenizer.encode_char_offsets(text, true)).collect(),
            [texts, pairs] if texts.len() == pairs.len() => {
                texts.iter().zip(pairs).map(|(&text, &pair)| self.tokenizer.encode_fast((text, pair), true)).collect()
            }
            _ => return Err("'text' and 'text_pair' must have the same number of rows".into()),
        };
        let encodings = encodings.map_err(|error| format!("a text cannot be tokenised: {error}"))?;
        let probabilities = self.probabilities(&encodings)?;
        if self.kind != Kind::Words {
            return self.head.classes(&probabilities.concat());
        }
        let rows = columns[0].iter().zip(&encodings).zip(&probabilities);
        let found = rows.map(|((text, tokens), own)| entities::describe(text, tokens, own, &self.head.labels));
        Ok(vec![string_tensor(found)?])
    }
}
