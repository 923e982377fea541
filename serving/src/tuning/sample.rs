//! The inputs that a tuning measures with, and the original model's answers to them.

use std::{sync::Arc, time::Duration};

use anser_base::{Code, Result};
use anser_tensor::{
    Difference, Signature, Tensor, TensorSpec,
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
            if batch::size_in_bytes(&inputs) == 0 {
                return Err(refuse("the sample is empty".into()));
            }
            let rows =
                batch::rows(&inputs).filter(|_| !revision.signature.inputs.iter().any(TensorSpec::has_fixed_rows));
            if let Some(rows) = rows.filter(|&rows| rows > MAX_ROWS) {
                return Err(refuse(format!("the sample has {rows} rows; the limit is {MAX_ROWS}")));
            }
            let requests = if has_rows { by_row(inputs) } else { vec![inputs] };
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
        self.requests.iter().map(|inputs| batch::footprint(inputs)).max().unwrap_or(0)
    }

    /// Runs the sample in batches of `rows`, and returns the largest error if every answer is within the tolerance.
    pub async fn check(&self, worker: &mut Scratch, rows: usize, judge: &Judge<'_>) -> Result<f64, String> {
        let mut worst = 0.0_f64;
        for (requests, expected) in self.requests.chunks(rows).zip(self.expected.chunks(rows)) {
            let (outputs, _) = worker.run(&joined(requests)?).await?;
            let rows = requests.iter().map(|inputs| batch::rows(inputs).unwrap_or(1)).sum();
            worst = worst.max(judge.error_of(expected.to_vec(), outputs, rows).await?);
        }
        Ok(worst)
    }

    /// The batches of `requests` requests each that a timing runs.
    pub async fn batches(&self, requests: usize, share: &Share) -> Result<Vec<Vec<Tensor>>, String> {
        let timed: Vec<_> = self.requests.iter().take(TIMED_ROWS).cloned().collect();
        let join = move || {
            let total = if timed.len() == 1 { requests } else { requests.max(TIMED_ROWS) };
            let all: Vec<_> = timed.iter().cycle().take(total).cloned().collect();
            Ok(all.chunks(requests).map(joined).collect())
        };
        share.work(true, join).await.map_err(|error| error.message)?
    }

    /// The rows per second, if a batch of `requests` requests `took` so long.
    pub fn rate(&self, requests: usize, took: Duration) -> f64 {
        let rows = self.requests.first().and_then(|inputs| batch::rows(inputs)).unwrap_or(1);
        (requests * rows) as f64 / took.as_secs_f64()
    }
}

fn by_row(tensors: Vec<Tensor>) -> Vec<Vec<Tensor>> {
    match Splitter::new(tensors.clone()) {
        Some(mut rest) => (0..rest.remaining()).map(|_| rest.take(1)).collect(),
        None => vec![tensors],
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
    /// `found` is from one run of `rows` rows, and `expected` has the answer to each request in it.
    async fn error_of(&self, expected: Vec<Vec<Tensor>>, found: Vec<Tensor>, rows: usize) -> Result<f64, String> {
        let tolerance = self.tolerance;
        let compare =
            move || Ok(joined(&expected).ok().and_then(|expected| largest_error(&expected, &found, rows, tolerance)));
        let largest = self.share.work(true, compare).await.map_err(|error| error.message)?;
        largest.ok_or("the outputs do not match the sample's")?.map_err(|(output, error)| {
            let name = self.signature.outputs.get(output).map_or("", |spec| &spec.name);
            match tolerance.map_or("rounding", |_| "the tolerance") {
                allowed if error.is_finite() => {
                    format!("output '{name}' is off by {error:.2e}, which is more than {allowed}")
                }
                _ => format!("output '{name}' changes"),
            }
        })
    }
}

/// The largest error, or the first output that is too far off and its error. An output that has
/// the input's `rows` is judged row by row, so that a loud one hides no other.
fn largest_error(
    expected: &[Tensor],
    found: &[Tensor],
    rows: usize,
    tolerance: Option<f64>,
) -> Option<Result<f64, (usize, f64)>> {
    let mut largest = 0.0_f64;
    for (output, (expected, found)) in expected.iter().zip(found).enumerate() {
        let has_rows = expected.shape() == found.shape() && expected.shape().first() == Some(&rows);
        let [expected, found] =
            [expected, found].map(|it| if has_rows { by_row(vec![it.clone()]).concat() } else { vec![it.clone()] });
        for difference in expected.iter().zip(&found).map(|(a, b)| Difference::between(a, b)) {
            if !difference.is_within(tolerance) {
                return Some(Err((output, difference.relative_error)));
            }
            // Rounding can be any multiple of an answer that is zero.
            largest = largest.max(difference.relative_error.min(1.0));
        }
    }
    (expected.len() == found.len()).then_some(Ok(largest))
}
