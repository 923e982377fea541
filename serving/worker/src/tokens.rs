//! Running an encoder on texts of many lengths.

use std::path::Path;

use anser_tensor::{Datatype, Tensor, TensorSpec};
use half::f16;
use tokenizers::Tokenizer;

use crate::{engine::OnnxModel, model::Model};

pub const TOKENIZER: &str = "tokenizer.json";
pub const INPUTS: [&str; 4] = ["input_ids", "attention_mask", "token_type_ids", "position_ids"];
/// The most tokens in one run, padding included. Larger runs are no faster, and need more memory.
const TOKEN_BUDGET: usize = 1024;
/// Text beyond this many bytes for each token that the model reads is not even tokenised.
pub const BYTES_PER_TOKEN: usize = 64;

pub struct Tokens<'a> {
    pub ids: &'a [u32],
    /// Which text of a pair each is from. It may be empty.
    pub types: &'a [u32],
}

pub fn invalid(error: tokenizers::Error) -> String {
    format!("{TOKENIZER} is not valid: {error}")
}

pub fn read_tokenizer(folder: &Path) -> Result<Tokenizer, String> {
    Tokenizer::from_file(folder.join(TOKENIZER)).map_err(invalid)
}

pub fn check_inputs(encoder: &OnnxModel, what: &str) -> Result<(), String> {
    let unknown = encoder.signature().inputs.iter().find(|spec| !INPUTS.contains(&spec.name.as_str()));
    unknown.map_or(Ok(()), |spec| Err(format!("{what} cannot have the input {spec}")))
}

pub fn may_pad(encoder: &OnnxModel) -> bool {
    encoder.signature().inputs.iter().any(|spec| spec.name == "attention_mask")
}

/// For texts that are sorted by length. They are padded on the right to the last.
pub fn run(encoder: &mut OnnxModel, texts: &[Tokens]) -> Result<Vec<Tensor>, String> {
    let length = texts.last().map_or(0, |longest| longest.ids.len());
    let input = |spec: &TensorSpec| {
        let (mut data, width) = (Vec::new(), spec.datatype.width().unwrap_or(0));
        for (Tokens { ids, types }, position) in
            texts.iter().flat_map(|it| (0..length).map(move |position| (it, position)))
        {
            let value: u64 = match spec.name.as_str() {
                "input_ids" => ids.get(position).copied().unwrap_or(0).into(),
                "attention_mask" => (position < ids.len()).into(),
                "position_ids" => position as u64,
                _ => types.get(position).copied().unwrap_or(0).into(),
            };
            data.extend(&value.to_le_bytes()[..width]);
        }
        Tensor::new(spec.datatype, [texts.len(), length][..].into(), data.into())
            .map_err(|error| format!("input {spec} {error}"))
    };
    let inputs = encoder.signature().inputs.iter().map(input).collect::<Result<Vec<_>, _>>()?;
    encoder.run(&inputs)
}

pub fn floats(tensor: &Tensor) -> Result<Vec<f32>, String> {
    match tensor.datatype() {
        Datatype::Fp32 => Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()),
        Datatype::Fp16 => {
            Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).into()).collect())
        }
        other => Err(format!("the encoder's output is {other}, expected FP32 or FP16")),
    }
}

/// Sorts the rows by length into runs that keep to the token budget, and of which at most a tenth is padding.
pub fn groups(lengths: &[usize], may_pad: bool) -> Vec<Vec<usize>> {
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
