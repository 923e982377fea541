//! What an endpoint's replicas have printed lately. Like its metrics, it is kept in memory.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use anser_base::{EndpointId, Name, Result, TenantId};
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Serving;

const KEPT_BYTES: usize = 1 << 20;
const MAX_LINE_BYTES: usize = 16 << 10;
const CHUNK_BYTES: usize = 64 << 10;

/// A log lasts for as long as some version of its endpoint can write to it.
#[derive(Default)]
pub(crate) struct Logs(Mutex<HashMap<EndpointId, Weak<Log>>>);

#[derive(Default)]
pub(crate) struct Log {
    kept: watch::Sender<Kept>,
    replicas: AtomicU32,
}

#[derive(Default)]
struct Kept {
    bytes: VecDeque<u8>,
    /// How many came before them.
    start: u64,
}

/// Writes whole lines, so that replicas do not garble each other's.
pub(super) struct Writer {
    log: Arc<Log>,
    prefix: String,
    line: Vec<u8>,
}

impl Logs {
    pub fn of(&self, endpoint: EndpointId) -> Arc<Log> {
        let mut logs = self.0.lock();
        logs.retain(|_, log| log.strong_count() > 0);
        let log = logs.get(&endpoint).and_then(Weak::upgrade).unwrap_or_default();
        logs.insert(endpoint, Arc::downgrade(&log));
        log
    }
}

impl Log {
    pub(super) fn writer(self: &Arc<Self>, version: u32) -> Writer {
        self.writer_as(format!("[v{version}/{}] ", self.replicas.fetch_add(1, Relaxed) + 1))
    }

    pub(super) fn writer_as(self: &Arc<Self>, prefix: String) -> Writer {
        Writer { log: Arc::clone(self), prefix, line: Vec::new() }
    }
}

impl Kept {
    /// A reader that is ahead has read the log of before a restart, and one that is behind has missed some.
    fn nearest(&self, offset: u64) -> u64 {
        if offset > self.start + self.bytes.len() as u64 { self.start } else { offset.max(self.start) }
    }
}

impl Writer {
    pub fn write(&mut self, output: &[u8]) {
        self.log.kept.send_modify(|kept| {
            for piece in output.split_inclusive(|&byte| byte == b'\n') {
                self.line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || self.line.len() >= MAX_LINE_BYTES {
                    let line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
                    [self.prefix.as_bytes(), line, b"\n"].into_iter().for_each(|part| kept.bytes.extend(part));
                    self.line.clear();
                }
            }
            if let excess @ 1.. = kept.bytes.len().saturating_sub(KEPT_BYTES) {
                let whole_lines = excess + kept.bytes.range(excess - 1..).take_while(|&&byte| byte != b'\n').count();
                kept.bytes.drain(..whole_lines);
                kept.start += whole_lines as u64;
            }
        });
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.line.is_empty() {
            self.write(b"\n");
        }
    }
}

impl Serving {
    /// The offset at which it really starts, and the log from there.
    pub fn log(
        &self,
        tenant: TenantId,
        name: &Name,
        offset: u64,
        follows: bool,
    ) -> Result<(u64, impl Stream<Item = Bytes> + use<>)> {
        let endpoint = self.with_routing(tenant, name.as_str(), |routing| Ok(routing.stable.revision.endpoint))?;
        let kept = self.pool(tenant).logs.of(endpoint).kept.subscribe();
        let (start, end) = {
            let kept = kept.borrow();
            (kept.nearest(offset), if follows { u64::MAX } else { kept.start + kept.bytes.len() as u64 })
        };
        let chunks = stream::unfold((kept, start), move |(mut log, offset)| async move {
            if offset >= end {
                return None;
            }
            let kept = log.wait_for(|kept| offset < kept.start + kept.bytes.len() as u64).await.ok()?;
            let offset = kept.nearest(offset);
            let chunk: Bytes = kept.bytes.range((offset - kept.start) as usize..).take(CHUNK_BYTES).copied().collect();
            drop(kept);
            let next = offset + chunk.len() as u64;
            Some((chunk, (log, next)))
        });
        Ok((start, chunks))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_write_whole_lines_and_the_oldest_go_whole() {
        let log = Arc::<Log>::default();
        let text = || String::from_utf8(log.kept.borrow().bytes.clone().into()).unwrap();
        let (mut first, mut second) = (log.writer(1), log.writer(7));
        first.write(b"one\ntw");
        second.write(b"other\n");
        first.write(b"o");
        drop(first);
        assert_eq!(text(), "[v1/1] one\n[v7/2] other\n[v1/1] two\n");

        (0..200_000).for_each(|number| second.write(format!("{number}\n").as_bytes()));
        assert!(text().starts_with("[v7/2] ") && text().ends_with("[v7/2] 199999\n"));
        assert!((KEPT_BYTES - 20..=KEPT_BYTES).contains(&text().len()));
    }
}
