//! A server's count of tokens, from the several places where servers put it.

use std::collections::BTreeMap;

use serde_json::Value;

/// For a server that has not said: about this much text makes a token.
const BYTES_PER_TOKEN: usize = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

/// A count that comes with a choice is that choice's. One that comes alone is the total in vLLM, but in llama.cpp
/// that of the choice that has just ended. The larger of the sum and the total is right for both.
#[derive(Default)]
pub(super) struct Tally {
    inputs_by_prompt: BTreeMap<u64, u64>,
    outputs_by_choice: BTreeMap<u64, u64>,
    sum: Tokens,
    total: Tokens,
    is_counted: bool,
    /// Chunks that have held anything.
    pieces: u64,
}

impl Tokens {
    /// From OpenAI's `usage`, or else llama.cpp's `timings`.
    pub(super) fn in_chunk(usage: &Value, timings: &Value) -> Option<Self> {
        let number = |value: &Value| value.as_u64().map(|number| number.min(u32::MAX.into()));
        let of_usage =
            || Some(Self { input: number(&usage["prompt_tokens"])?, output: number(&usage["completion_tokens"])? });
        let of_timings = || {
            let input = number(&timings["prompt_n"])? + number(&timings["cache_n"]).unwrap_or(0);
            Some(Self { input, output: number(&timings["predicted_n"])? })
        };
        of_usage().or_else(of_timings)
    }

    pub fn each(self, other: Self, choose: fn(u64, u64) -> u64) -> Self {
        Self { input: choose(self.input, other.input), output: choose(self.output, other.output) }
    }
}

impl Tally {
    pub fn count_choice(&mut self, prompt: u64, choice: u64, so_far: Tokens) {
        let raise = |known: &mut u64, new: u64| new.max(*known) - std::mem::replace(known, new.max(*known));
        self.sum.input += raise(self.inputs_by_prompt.entry(prompt).or_default(), so_far.input);
        self.sum.output += raise(self.outputs_by_choice.entry(choice).or_default(), so_far.output);
        self.is_counted = true;
    }

    pub fn count_total(&mut self, total: Tokens) {
        (self.total, self.is_counted) = (self.total.each(total, u64::max), true);
    }

    pub fn count_piece(&mut self) {
        self.pieces += 1;
    }

    pub fn pieces(&self) -> u64 {
        self.pieces
    }

    pub fn used(&self, request_bytes: usize) -> Tokens {
        match self.is_counted {
            true => self.sum.each(self.total, u64::max),
            false => Tokens { input: request_bytes.div_ceil(BYTES_PER_TOKEN) as u64, output: self.pieces },
        }
    }
}
