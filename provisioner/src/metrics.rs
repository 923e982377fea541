//! A job's metrics and parameters. They are read from its log, so a job needs no key and no way to the server.
//!
//! ```text
//! anser:metric loss=0.31 accuracy=0.9 step=12
//! anser:parameter optimiser=adam
//! ```

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
    time::{Duration, Instant},
};

use anser_base::{Code, Error, Name, Result, TenantId};
use regex::bytes::{Regex, RegexBuilder};

use crate::{Kind, Provisioner, entity::workload, logs, node_logs::unmark, spec::require, workloads};

const METRIC: &str = "anser:metric ";
const PARAMETER: &str = "anser:parameter ";
const MAX_PATTERNS: usize = 8;
const MAX_PATTERN_BYTES: usize = 200;
/// The time that a match takes grows with this.
const MAX_COMPILED_BYTES: usize = 32 << 10;
/// Of metrics, and of parameters.
const MAX_NAMES: usize = 100;
const MAX_NAME_BYTES: usize = 64;
const MAX_VALUE_CHARACTERS: usize = 200;
const MAX_POINTS: usize = 1000;
/// Of a longer line only the end is read, as a progress bar may have come before.
const MAX_LINE_BYTES: usize = 4096;
/// In one line. Each may search all the rest of it.
const MAX_MATCHES: usize = 64;
const LONGEST_READING: Duration = Duration::from_secs(10);

pub(crate) fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_./-".contains(c);
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_plain)
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    require(is_name(name), || {
        format!("'{name:.140}' cannot name a metric: use up to {MAX_NAME_BYTES} letters, digits, '_', '.', '/' and '-'")
    })
}

/// Each has one group, which is its metric's value.
#[derive(Clone)]
pub(crate) struct Patterns(Vec<(String, Regex)>);

impl Patterns {
    pub fn compile(patterns: &BTreeMap<String, String>) -> Result<Self> {
        require(patterns.len() <= MAX_PATTERNS && patterns.values().all(|it| it.len() <= MAX_PATTERN_BYTES), || {
            format!("a job can have {MAX_PATTERNS} patterns, of {MAX_PATTERN_BYTES} bytes each")
        })?;
        let compile = |(name, pattern): (&String, &String)| {
            check_name(name)?;
            let regex = RegexBuilder::new(pattern).unicode(false).size_limit(MAX_COMPILED_BYTES).build();
            let regex =
                regex.map_err(|error| Code::InvalidRequest.because(format!("the pattern for {name}: {error}")))?;
            require(regex.captures_len() == 2, || {
                format!(r"the pattern for {name} must have one group around the number, as in {name}: (\S+)")
            })?;
            Ok((name.clone(), regex))
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Series {
    /// Steps and values, evenly thinned out. The latest is always among them.
    pub points: Vec<(u64, f64)>,
    /// Absent if it is not finite, as when training has diverged.
    pub last: Option<f64>,
    /// The node that reported it first. The others' would only repeat it.
    rank: u32,
    reports: u64,
    halvings: u32,
    /// Whether the last point is there only for being the latest.
    has_spare: bool,
}

impl Series {
    fn add(&mut self, step: Option<u64>, value: f64) {
        let step = step.unwrap_or(self.points.last().map_or(0, |&(last, _)| last.saturating_add(1)).max(self.reports));
        self.points.pop_if(|_| std::mem::take(&mut self.has_spare));
        // A job that has gone back to a checkpoint does those steps again.
        self.points.truncate(self.points.partition_point(|&(earlier, _)| earlier < step));
        self.last = value.is_finite().then_some(value);
        if self.last.is_some() {
            if self.points.len() == MAX_POINTS {
                self.points = self.points.iter().copied().step_by(2).collect();
                self.halvings += 1;
            }
            self.points.push((step, value));
            self.has_spare = self.reports.trailing_zeros() < self.halvings;
        }
        self.reports += 1;
    }
}

#[derive(Debug, Clone, Default)]
pub struct Readings {
    pub metrics: BTreeMap<String, Series>,
    pub parameters: BTreeMap<String, String>,
    /// Whether the log goes on beyond what was kept or read, so that no value is known to be the last.
    pub is_partial: bool,
}

impl Readings {
    fn cut_short(&mut self) {
        self.is_partial = true;
        self.metrics.values_mut().for_each(|series| series.last = None);
    }

    fn add(&mut self, rank: u32, name: &str, step: Option<u64>, value: &str) {
        let Ok(value) = value.trim().parse() else { return };
        if !self.metrics.contains_key(name) && is_name(name) && self.metrics.len() < MAX_NAMES {
            self.metrics.insert(name.into(), Series { rank, ..Series::default() });
        }
        if let Some(series) = self.metrics.get_mut(name).filter(|series| series.rank == rank) {
            series.add(step, value);
        }
    }

    fn set(&mut self, name: &str, value: &str) {
        if is_name(name) && (self.parameters.len() < MAX_NAMES || self.parameters.contains_key(name)) {
            // PostgreSQL's JSON cannot hold a NUL.
            self.parameters
                .insert(name.into(), format!("{value:.MAX_VALUE_CHARACTERS$}").replace(char::is_control, " "));
        }
    }

    /// Takes `--name=value` and `--name value`. A flag alone is `true`.
    fn add_options(&mut self, command: &[String]) {
        let mut words = command.iter().peekable();
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix("--") else { continue };
            match option.split_once('=') {
                Some((name, value)) => self.set(name, value),
                None => self.set(option, words.next_if(|next| !next.starts_with("--")).map_or("true", String::as_str)),
            }
        }
    }
}

/// Follows a log as it grows.
#[derive(Clone)]
pub(crate) struct Reader {
    patterns: Patterns,
    offset: u64,
    line: Vec<u8>,
    /// The mark at its start, which a long line loses.
    rank: Option<u32>,
    pub readings: Readings,
}

impl Reader {
    pub fn new(patterns: Patterns) -> Self {
        Self { patterns, offset: 0, line: Vec::new(), rank: None, readings: Readings::default() }
    }

    fn take_line(&mut self) {
        let (line, rank) = (std::mem::take(&mut self.line), self.rank.take());
        let (rank, line) = rank.map(|rank| (rank, &line[..])).or_else(|| unmark(&line)).unwrap_or((0, &line));
        let text = String::from_utf8_lossy(line);
        if text.trim() == logs::CUT_SHORT.trim() {
            self.readings.cut_short();
        } else if let Some((_, pairs)) = text.split_once(METRIC) {
            let pairs = || pairs.split_whitespace().filter_map(|pair| pair.split_once('='));
            let step = pairs().find(|&(name, _)| name == "step").and_then(|(_, step)| step.parse().ok());
            pairs()
                .filter(|&(name, _)| name != "step")
                .for_each(|(name, value)| self.readings.add(rank, name, step, value));
        } else if let Some((name, value)) = text.split_once(PARAMETER).and_then(|(_, pair)| pair.split_once('=')) {
            self.readings.set(name, value.trim());
        } else {
            for (name, pattern) in &self.patterns.0 {
                for value in pattern.captures_iter(line.trim_ascii_end()).take(MAX_MATCHES).filter_map(|it| it.get(1)) {
                    self.readings.add(rank, name, None, &String::from_utf8_lossy(value.as_bytes()));
                }
            }
        }
    }

    /// Returns whether it has reached the end in time. Only once the log `is_whole` does an unfinished line count.
    fn read(&mut self, mut log: impl BufRead, is_whole: bool) -> io::Result<bool> {
        let deadline = Instant::now() + LONGEST_READING;
        while let length @ 1.. = log.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut self.line)? {
            self.offset += length as u64;
            if self.line.len() > MAX_LINE_BYTES {
                self.rank = self.rank.or(Some(unmark(&self.line).map_or(0, |(rank, _)| rank)));
                self.line.drain(..self.line.len() - MAX_LINE_BYTES);
            }
            if self.line.ends_with(b"\n") {
                self.take_line();
            }
            if Instant::now() > deadline {
                return Ok(false);
            }
        }
        if is_whole {
            self.take_line();
        }
        Ok(true)
    }

    fn read_file(&mut self, path: &Path, is_whole: bool) -> io::Result<bool> {
        let Ok(mut log) = File::open(path) else { return Ok(true) };
        log.seek(io::SeekFrom::Start(self.offset))?;
        self.read(BufReader::with_capacity(logs::CHUNK_BYTES, log), is_whole)
    }
}

impl Provisioner {
    /// Its parameters are the options in its command, and what it has logged.
    pub async fn job_readings(&self, tenant: TenantId, name: &Name) -> Result<Readings> {
        self.readings_of(&workloads::find(self.database.read(), tenant, Kind::Job, name).await?).await
    }

    pub(crate) async fn readings_of(&self, job: &workload::Model) -> Result<Readings> {
        let mut reader = Reader::new(Patterns::compile(&job.spec.metric_patterns)?);
        reader.readings.add_options(&job.spec.command);
        let (Reader { mut readings, .. }, is_read) =
            self.read_on(reader, job.tenant_id, job.id, !job.state.is_active()).await?;
        if !is_read {
            readings.cut_short();
        }
        Ok(readings)
    }

    /// Also returns whether it has reached the end.
    pub(crate) async fn read_on(
        &self,
        mut reader: Reader,
        tenant: TenantId,
        job: anser_base::WorkloadId,
        has_ended: bool,
    ) -> Result<(Reader, bool)> {
        let path =
            if has_ended { self.blobs.fetch(&logs::path(tenant, job)).await? } else { self.log_file(tenant, job) };
        let read = move || reader.read_file(&path, has_ended).map(|is_done| (reader, is_done));
        Ok(tokio::task::spawn_blocking(read).await.map_err(Error::internal)??)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(log: &str) -> Readings {
        let mut reader = Reader::new(Patterns::compile(&[("f1".into(), r"F1: (\S+)$".into())].into()).unwrap());
        for piece in log.as_bytes().chunks(7) {
            assert!(reader.read(piece, false).unwrap());
        }
        assert!(reader.read(io::empty(), true).unwrap());
        reader.readings
    }

    #[test]
    fn lines_and_patterns_give_series_that_follow_one_node_and_a_restart() {
        let bar = "#\r".repeat(5000);
        let Readings { metrics, parameters, .. } = read(&format!(
            "[node-1] {bar}anser:metric loss=4 odd!=1 text=x step=1\n[node-0] anser:metric loss=9 step=1\n\
             [node-1] anser:metric step=2 loss=3\n[node-1] anser:metric loss=2 step=3\n\
             [node-1] anser:metric loss=2.5 step=2\nanser:metric norm=1\nanser:metric norm=nan\n\
             anser:parameter base=a b=c\r\nF1: 0.5\r\nF1: 7e-1"
        ));
        let found: Vec<_> = metrics.iter().map(|(name, it)| (name.as_str(), &it.points[..], it.last)).collect();
        let f1 = ("f1", &[(0, 0.5), (1, 0.7)][..], Some(0.7));
        assert_eq!(found, [f1, ("loss", &[(1, 4.0), (2, 2.5)], Some(2.5)), ("norm", &[(0, 1.0)], None)]);
        assert_eq!(parameters, [("base".into(), "a b=c".into())].into());
    }

    #[test]
    fn a_report_without_a_step_comes_after_the_others_and_a_full_log_has_no_last_value() {
        let log = "anser:metric m=1 step=500\nanser:metric m=2";
        assert_eq!(read(log).metrics["m"].points, [(500, 1.0), (501, 2.0)]);
        let full = read(&format!("{log}{}", logs::CUT_SHORT));
        assert_eq!((full.metrics["m"].last, full.is_partial), (None, true));
    }

    #[test]
    fn a_long_series_is_thinned_evenly_and_keeps_its_ends() {
        let mut series = Series::default();
        (0..5004).for_each(|step| series.add(None, step.into()));
        let steps: Vec<_> = series.points.iter().map(|&(step, _)| step).collect();
        assert_eq!(steps, (0..5004).step_by(8).chain([5003]).collect::<Vec<_>>());
    }
}
