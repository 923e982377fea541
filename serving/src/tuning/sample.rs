//! The inputs that a tuning measures with, and the original model's answers to them.

use std::{sync::Arc, time::Duration};

use anser_base::{Code, Result};
use anser_tensor::{
    Difference, Signature, Tensor,
    batch::{self, Splitter},
    sample::RECIPES,
};

use crate::{Revision, Share, scratch::Scratch};

const MAX_ROWS: usize = 256;
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// Each batch size is timed on the same first rows, so that texts of different lengths do not skew it.
const TIMED_ROWS: usize = 8;

pub struct Sample {
    /// Each is one row, if the model has rows.
    requests: Vec<Vec<Tensor>>,
    expected: Vec<Vec<Tensor>>,
}

impl Sample {
    /// `original` holds the model. With `has_rows`, the given inputs are taken row by row.
    pub async fn take(
        given: Option<Vec<Tensor>>,
        has_rows: bool,
        original: &mut Scratch,
        revision: &Arc<Revision>,
        share: &Share,
    ) -> Result<Self> {
        let refuse = |why: String| Code::InvalidRequest.because(why);
        if let Some(inputs) = given {
            let requests = match Splitter::new(inputs.clone()).filter(|_| has_rows) {
                Some(rows) if rows.remaining() > MAX_ROWS => {
                    return Err(refuse(format!("the sample has {} rows; the limit is {MAX_ROWS}", rows.remaining())));
                }
                Some(mut rows) => (0..rows.remaining()).map(|_| rows.take(1)).collect(),
                None => vec![inputs],
            };
            return Self::answered(requests, original).await.map_err(|why| refuse(format!("the sample fails: {why}")));
        }
        let mut first_problem = None;
        for recipe in RECIPES {
            let revision = Arc::clone(revision);
            let requests = share.work(true, move || Ok(recipe.requests(&revision.signature))).await?;
            match async { Self::answered(requests?, original).await }.await {
                Ok(sample) => return Ok(sample),
                Err(problem) => drop(first_problem.get_or_insert(problem)),
            }
        }
        Err(refuse(format!("give a sample, as made-up inputs fail: {}", first_problem.unwrap_or_default())))
    }

    async fn answered(requests: Vec<Vec<Tensor>>, original: &mut Scratch) -> Result<Self, String> {
        let (mut expected, mut bytes) = (Vec::new(), 0);
        for inputs in &requests {
            let (outputs, _) = original.run(inputs).await?;
            bytes += batch::footprint(&outputs);
            if bytes > MAX_ANSWER_BYTES {
                return Err(format!("its answers are over the limit of {MAX_ANSWER_BYTES} bytes"));
            }
            expected.push(outputs);
        }
        Ok(Self { requests, expected })
    }

    pub fn row_bytes(&self) -> usize {
        self.requests.iter().map(|inputs| batch::size_in_bytes(inputs)).max().unwrap_or(0)
    }

    /// Runs the sample in batches of `rows`, and returns the largest error if every answer is within the tolerance.
    pub async fn check(&self, worker: &mut Scratch, rows: usize, judge: &Judge<'_>) -> Result<f64, String> {
        let mut worst = 0.0_f64;
        for (requests, expected) in self.requests.chunks(rows).zip(self.expected.chunks(rows)) {
            let (outputs, _) = worker.run(&joined(requests)?).await?;
            let found = match Splitter::new(outputs.clone())
                .filter(|it| requests.len() > 1 && it.remaining() == requests.len())
            {
                Some(mut rest) => requests.iter().map(|_| rest.take(1)).collect(),
                None => vec![outputs; requests.len()],
            };
            for (expected, found) in expected.iter().zip(found) {
                worst = worst.max(judge.error_of(expected.clone(), found).await?);
            }
        }
        Ok(worst)
    }

    /// The mean time that the engine takes for a batch of `rows`.
    pub async fn time(&self, worker: &mut Scratch, rows: usize) -> Result<Duration, String> {
        let timed = self.requests.iter().take(TIMED_ROWS).cycle();
        let timed: Vec<_> =
            timed.take(if self.requests.len() == 1 { rows } else { rows.max(TIMED_ROWS) }).cloned().collect();
        let mut total = Duration::ZERO;
        for requests in timed.chunks(rows) {
            total = total.saturating_add(worker.run(&joined(requests)?).await?.1);
        }
        Ok((total / timed.len().div_ceil(rows) as u32).max(Duration::from_nanos(1)))
    }
}

fn joined(requests: &[Vec<Tensor>]) -> Result<Vec<Tensor>, String> {
    match requests {
        [only] => Ok(only.clone()),
        _ => batch::merge(requests).ok_or_else(|| "the sample's rows do not form a batch".into()),
    }
}

/// Compares answers, off the threads that tenants share.
pub struct Judge<'a> {
    pub signature: &'a Signature,
    pub tolerance: Option<f64>,
    pub share: &'a Share,
}

impl Judge<'_> {
    async fn error_of(&self, expected: Vec<Tensor>, found: Vec<Tensor>) -> Result<f64, String> {
        if found.len() != expected.len() {
            return Err("it gives other outputs".into());
        }
        let compare =
            move || Ok(expected.iter().zip(&found).map(|(a, b)| Difference::between(a, b)).collect::<Vec<_>>());
        let differences = self.share.work(true, compare).await.map_err(|error| error.message)?;
        match differences
            .iter()
            .zip(&self.signature.outputs)
            .find(|(difference, _)| !difference.is_within(self.tolerance))
        {
            None => Ok(differences.iter().map(|difference| difference.relative_error).fold(0.0, f64::max)),
            Some((Difference { relative_error, .. }, spec)) if relative_error.is_finite() => {
                let allowed = self.tolerance.map_or("rounding", |_| "the tolerance");
                Err(format!("output '{}' is off by {relative_error:.2e}, which is more than {allowed}", spec.name))
            }
            Some((_, spec)) => Err(format!("output '{}' changes", spec.name)),
        }
    }
}
