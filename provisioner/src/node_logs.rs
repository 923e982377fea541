//! The logs of a job's nodes, merged line by line with each line's node before it.

use std::{
    io::{self, BufRead, Seek},
    time::Duration,
};

use anser_base::{Error, Result, RunId};
use futures_util::future::join_all;
use tokio::io::AsyncReadExt;

use crate::{
    Phase, Provisioner,
    entity::status::Model as Row,
    group::{node_id, node_name},
    keeper_error,
    logs::{CHUNK_BYTES, CUT_SHORT},
};

/// A longer one is broken up, so that it holds nothing back for long.
const MAX_LINE_BYTES: usize = 16 << 10;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The rank that a line is marked with, and the rest of it.
pub(crate) fn unmark(line: &[u8]) -> Option<(u32, &[u8])> {
    let rest = line.strip_prefix(b"[node-")?;
    let (rank, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
    Some((str::from_utf8(rank).ok()?.parse().ok()?, rest.strip_prefix(b"] ")?))
}

/// However a node's output arrives, it makes the same lines. So a count of them says where to go on.
struct Marker {
    mark: String,
    lines_read: u64,
    lines_written: u64,
    unfinished: Vec<u8>,
}

impl Marker {
    fn new(rank: u32, lines_written: u64) -> Self {
        Self { mark: format!("[{}] ", node_name(rank)), lines_read: 0, lines_written, unfinished: Vec::new() }
    }

    fn mark(&mut self, output: &[u8]) -> Vec<u8> {
        let mut marked = Vec::new();
        for &byte in output {
            self.unfinished.extend((byte != b'\n').then_some(byte));
            if byte == b'\n' || self.unfinished.len() == MAX_LINE_BYTES {
                self.lines_read += 1;
                if self.lines_read > self.lines_written {
                    self.lines_written = self.lines_read;
                    marked.extend([self.mark.as_bytes(), &self.unfinished, b"\n"].concat());
                }
                self.unfinished.clear();
            }
        }
        marked
    }
}

impl Provisioner {
    /// Goes on from where the file ends, until all the nodes have ended or it is full.
    pub(crate) async fn follow_node_logs(&self, row: &Row, run: RunId) -> Result<()> {
        let driver = self.drivers.of(row.isolation());
        // A node may be late to start, and its log can break off. That must not hold up the others.
        let follow = async |(rank, count)| {
            let mut marker = Marker::new(rank, count);
            while self.log_length(row.tenant_id, row.id) < self.settings.log_bytes {
                let _ = self.copy_node_log(row, node_id(run, rank), &mut marker).await;
                if driver.observe().is_some_and(|runs| matches!(runs.get(&node_id(run, rank)), Some(Phase::Ended(_)))) {
                    return;
                }
                marker = Marker::new(rank, marker.lines_written);
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        };
        join_all((0..).zip(self.count_lines(row).await?).map(follow)).await;
        Ok(())
    }

    /// Takes the rest from those of these nodes that still have it.
    pub(crate) async fn finish_node_logs(&self, row: &Row, run: RunId, ranks: &[u32]) -> Result<()> {
        let counts = self.count_lines(row).await?;
        let finish = async |rank: u32| {
            let mut marker = Marker::new(rank, counts[rank as usize]);
            self.copy_node_log(row, node_id(run, rank), &mut marker).await?;
            if marker.unfinished.is_empty() { Ok(()) } else { self.append_lines(row, &marker.mark(b"\n")).map(drop) }
        };
        join_all(ranks.iter().copied().map(finish)).await.into_iter().collect()
    }

    /// For each node, in this attempt.
    async fn count_lines(&self, row: &Row) -> Result<Vec<u64>> {
        let (path, start) = (self.log_file(row.tenant_id, row.id), row.progress.log_start);
        let mut counts = vec![0; row.demand.node_count() as usize];
        let count = move || {
            let Ok(mut log) = std::fs::File::open(path) else { return Ok(counts) };
            log.seek(io::SeekFrom::Start(start))?;
            for line in io::BufReader::new(log).split(b'\n') {
                if let Some(count) = unmark(&line?).and_then(|(rank, _)| counts.get_mut(rank as usize)) {
                    *count += 1;
                }
            }
            Ok(counts)
        };
        tokio::task::spawn_blocking(count).await.map_err(Error::internal)?
    }

    async fn copy_node_log(&self, row: &Row, node: RunId, marker: &mut Marker) -> Result<()> {
        let (mut log, mut chunk) = (self.drivers.of(row.isolation()).log(node, 0).await?, vec![0; CHUNK_BYTES]);
        while let length @ 1.. = log.read(&mut chunk).await.map_err(keeper_error)?
            && self.append_lines(row, &marker.mark(&chunk[..length]))?
        {}
        Ok(())
    }

    /// Returns whether there is room for more.
    fn append_lines(&self, &Row { tenant_id: tenant, id, .. }: &Row, lines: &[u8]) -> Result<bool> {
        let room = self.settings.log_bytes.saturating_sub(self.log_length(tenant, id)) as usize;
        match lines.len() {
            _ if room == 0 => {}
            length if length < room => self.append_to_log(tenant, id, lines)?,
            _ => self.append_to_log(tenant, id, &[&lines[..room], CUT_SHORT.as_bytes()].concat())?,
        }
        Ok(lines.len() < room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_breaks_off_anywhere_goes_on_without_a_gap_or_a_repeat() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let line = |_| "x".repeat([0, 1, 80, MAX_LINE_BYTES, 20_000][rng.usize(0..5)]) + "\n";
            let output = (0..8).map(line).collect::<String>().into_bytes();
            let whole = Marker::new(12, 0).mark(&output);

            let mut copy = Marker::new(12, 0).mark(&output[..rng.usize(0..output.len())]);
            let copied = copy.split(|&byte| byte == b'\n').filter_map(unmark).filter(|&(rank, _)| rank == 12).count();
            let mut marker = Marker::new(12, copied as u64);
            output.chunks(rng.usize(1..5000)).for_each(|chunk| copy.extend(marker.mark(chunk)));
            assert!(copy == whole, "seed {seed}");
        }
    }
}
