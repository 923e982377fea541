//! Measuring each way to run a model in a worker of its own, and then the best against the plain one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anser_base::{Code, Result};
use anser_tensor::{Execution, Tensor};

use super::{
    Attempt, Measurement, Tuning, plan,
    sample::{Judge, Sample},
};
use crate::{
    Batching, Revision, Serving, Share,
    batcher::{MAX_BATCH_BYTES, run_budget},
    link::Launcher,
    revision::Source,
    scratch::{Findings, Scratch},
};

/// No further way is tried once this much time has gone.
pub const TIME_LIMIT: Duration = Duration::from_mins(10);
/// A size is timed at least twice, as its first run may compile kernels, and then for about this long.
const TIME_PER_SIZE: Duration = Duration::from_millis(100);
const CHECKED_BATCH_ROWS: usize = 8;
const FINAL_ROUNDS: usize = 7;

pub struct Search<'a> {
    serving: &'a Serving,
    launcher: &'a Launcher,
    revision: &'a Revision,
    judge: Judge<'a>,
    sample: Sample,
    has_own_sample: bool,
    has_rows: bool,
}

/// A way to run the model that gives the right answers.
#[derive(Clone)]
struct Contender {
    execution: Execution,
    findings: Findings,
    /// At its best batch size.
    measured: Measurement,
    /// The batch that the batcher would arrive at by itself.
    largest_rows: usize,
}

impl<'a> Search<'a> {
    pub async fn begin(
        serving: &'a Serving,
        launcher: &'a Launcher,
        revision: &'a Arc<Revision>,
        share: &'a Share,
        tolerance: Option<f64>,
        given: Option<Vec<Tensor>>,
    ) -> Result<Self> {
        let mut original = open(serving, launcher, revision, launcher.plain_execution()).await.map_err(failed)?;
        let has_rows = revision.unbatched_reason_given(&original.probe(tolerance).await).is_none();
        let has_own_sample = given.is_some();
        let sample = Sample::take(given, has_rows, &mut original, revision, share).await?;
        original.stop().await;
        let judge = Judge { signature: &revision.signature, tolerance, share };
        Ok(Self { serving, launcher, revision, judge, sample, has_own_sample, has_rows })
    }

    pub async fn run(self, candidates: Vec<Execution>) -> Result<Tuning> {
        let (started, execution) = (Instant::now(), self.launcher.plain_execution());
        let plain = self.measure(execution, false).await.map_err(failed)?;
        let (mut attempts, mut best) = (Vec::new(), None::<Contender>);
        for &execution in &candidates {
            let outcome = match started.elapsed() {
                _ if execution == plain.execution => Ok(plain.clone()),
                elapsed if elapsed > TIME_LIMIT => Err(format!("not tried, as {TIME_LIMIT:?} had gone")),
                _ => self.measure(execution, true).await,
            };
            attempts.push(Attempt { execution, outcome: outcome.clone().map(|it| it.measured) });
            let beats = |it: &Contender, best: &Contender| plan::is_clearly_faster(it.rate(), best.rate());
            best = outcome.ok().filter(|it| best.as_ref().is_none_or(|best| beats(it, best))).or(best);
        }
        let best = best.ok_or_else(|| nothing_works(&attempts))?;

        // What the plain way may batch is for the deploy's own check to say, without any tolerance.
        let mut before = plain.clone();
        let was_batched = self.revision.unbatched_reason_given(&self.revision.trial_findings).is_none();
        before.measured.batch_rows = if was_batched { plain.largest_rows } else { 1 };
        let [before, mut after] = self.final_round([before, best]).await.map_err(failed)?;
        if candidates.contains(&plain.execution) && !plan::is_clearly_faster(after.rate(), before.rate()) {
            after = before.clone();
            if matches!(after.findings, Findings::Independent(_)) {
                after.findings = self.revision.trial_findings.clone();
            }
            after.largest_rows = after.measured.batch_rows;
        }
        Ok(Tuning {
            hardware: self.launcher.hardware(),
            tuned_at: self.serving.clock.now(),
            tolerance: self.judge.tolerance,
            has_own_sample: self.has_own_sample,
            before: Attempt { execution: before.execution, outcome: Ok(before.measured) },
            after: Attempt { execution: after.execution, outcome: Ok(after.measured) },
            attempts,
            unbatched_reason: self.revision.unbatched_reason_given(&after.findings).map(Into::into),
            row_cap: Some(after.measured.batch_rows).filter(|&rows| rows < after.largest_rows),
            findings: after.findings,
        })
    }

    /// The plain way gave the expected answers, so it needs no check alone, and a random model can still be tuned.
    async fn measure(&self, execution: Execution, must_agree: bool) -> Result<Contender, String> {
        let mut worker = open(self.serving, self.launcher, self.revision, execution).await?;
        let mut findings = worker.probe(self.judge.tolerance).await;
        let mut relative_error = if must_agree { self.sample.check(&mut worker, 1, &self.judge).await? } else { 0.0 };

        let is_batched = |findings: &_| self.has_rows && self.revision.unbatched_reason_given(findings).is_none();
        if is_batched(&findings) {
            let rows = CHECKED_BATCH_ROWS.min(self.max_rows());
            match self.sample.check(&mut worker, rows, &self.judge).await {
                Ok(error) => relative_error = relative_error.max(error),
                Err(why) if self.revision.options.batching == Batching::Auto => {
                    findings = Findings::Unbatchable(format!("in a batch of the tuning's sample, {why}"));
                }
                Err(why) if must_agree => return Err(format!("batching is set to on, and in a batch {why}")),
                Err(_) => {}
            }
        }

        let one_row = self.fastest(&mut worker, 1).await?;
        let budget = run_budget(self.revision.options.latency_target(), one_row.as_secs_f64());
        let mut rates = vec![(1, self.sample.rate(1, one_row))];
        let most = if is_batched(&findings) { self.max_rows() } else { 1 };
        for rows in (1..=most.ilog2()).map(|power| 1 << power) {
            match self.fastest(&mut worker, rows).await {
                Ok(took) if took.as_secs_f64() <= budget => rates.push((rows, self.sample.rate(rows, took))),
                // Too slow, or too large for the worker's memory or for a reply.
                _ => break,
            }
        }
        worker.stop().await;
        let ((batch_rows, rows_per_second), largest_rows) =
            (plan::best_size(&rates).unwrap_or(rates[0]), rates[rates.len() - 1].0);
        let measured = Measurement { batch_rows, rows_per_second, one_row, relative_error };
        Ok(Contender { execution, findings, measured, largest_rows })
    }

    fn max_rows(&self) -> usize {
        (MAX_BATCH_BYTES / self.sample.row_bytes().max(1)).clamp(1, self.revision.options.max_batch_rows as usize)
    }

    /// Noise only ever adds time.
    async fn fastest(&self, worker: &mut Scratch, rows: usize) -> Result<Duration, String> {
        let batches = self.sample.batches(rows, self.judge.share).await?;
        let mut fastest = mean_time(worker, &batches).await?;
        let started = Instant::now();
        loop {
            fastest = fastest.min(mean_time(worker, &batches).await?);
            if started.elapsed() >= TIME_PER_SIZE {
                return Ok(fastest);
            }
        }
    }

    /// Measures two again in turns, so that a slow spell of the machine hits both, and takes the medians.
    async fn final_round(&self, mut pair: [Contender; 2]) -> Result<[Contender; 2], String> {
        let [first, second] = pair.each_ref().map(|it| (it.execution, it.measured.batch_rows));
        if first == second {
            return Ok(pair);
        }
        let mut runners = Vec::new();
        for (execution, rows) in [first, second] {
            runners.push((
                open(self.serving, self.launcher, self.revision, execution).await?,
                rows,
                Vec::new(),
                Vec::new(),
            ));
        }
        for _ in 0..FINAL_ROUNDS {
            for (worker, rows, singles, batches) in &mut runners {
                let single = self.fastest(worker, 1).await?;
                singles.push(single);
                batches.push(if *rows == 1 { single } else { self.fastest(worker, *rows).await? });
            }
        }
        let median = |mut times: Vec<Duration>| *times.select_nth_unstable(FINAL_ROUNDS / 2).1;
        for (Contender { measured, .. }, (mut worker, rows, singles, batches)) in pair.iter_mut().zip(runners) {
            worker.stop().await;
            (measured.one_row, measured.rows_per_second) = (median(singles), self.sample.rate(rows, median(batches)));
        }
        Ok(pair)
    }
}

impl Contender {
    fn rate(&self) -> f64 {
        self.measured.rows_per_second
    }
}

async fn open(
    serving: &Serving,
    launcher: &Launcher,
    revision: &Revision,
    execution: Execution,
) -> Result<Scratch, String> {
    let source = Source { execution, ..revision.source.clone() };
    serving.fetch_engines_for(&source).await.map_err(|error| error.message)?;
    let mut worker = Scratch::start(launcher, serving.settings.load_timeout).await.map_err(|error| error.message)?;
    if worker.load(&source).await? != revision.signature {
        return Err("it changes the model's inputs or outputs".into());
    }
    Ok(worker)
}

async fn mean_time(worker: &mut Scratch, batches: &[Vec<Tensor>]) -> Result<Duration, String> {
    let mut total = Duration::ZERO;
    for inputs in batches {
        total = total.saturating_add(worker.run(inputs).await?.1);
    }
    Ok((total / batches.len() as u32).max(Duration::from_nanos(1)))
}

fn failed(why: String) -> anser_base::Error {
    Code::DeployFailed.because(format!("the model cannot be measured: {why}"))
}

fn nothing_works(attempts: &[Attempt]) -> anser_base::Error {
    let with_all_threads = attempts.iter().filter(|attempt| attempt.execution.threads.is_none());
    let reasons = with_all_threads.filter_map(|it| Some(format!("{}: {}", it.execution, it.outcome.as_ref().err()?)));
    Code::DeployFailed.because(format!("nothing that was asked for works. {}", reasons.collect::<Vec<_>>().join("; ")))
}
