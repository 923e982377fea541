//! Holds one replica of a vector index, on one thread, which links new vectors into the graph between commands.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use anser_index::{
    Hit, Index, Query,
    wire::{Command, Excess, LONGEST_SEARCH, Reply},
};
use anser_tensor::frame::{self, FrameId, HEADER_BYTES, Header};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const BUFFER_BYTES: usize = 256 << 10;
/// Replies to commands that came together are written together, unless that would hold one back for longer.
const LONGEST_HOLD: Duration = Duration::from_millis(5);
const LONGEST_LINKING: Duration = Duration::from_secs(1);

type Outcome = Result<Vec<u8>, Excess>;

pub fn serve(socket: &UnixStream, reply_bytes: usize) -> io::Result<()> {
    let input = BufReader::with_capacity(BUFFER_BYTES, socket);
    let mut gateway = Gateway { input, output: Vec::new(), held_since: Instant::now() };
    let Some((id, Command::Open(space))) = gateway.next_command()? else { return Ok(()) };
    let mut index = Index::new(space).map_err(io::Error::other)?;
    gateway.reply(id, &Reply { unlinked: 0, time: Duration::ZERO, outcome: Ok(Default::default()) })?;

    while let Some((id, command)) = gateway.next_command()? {
        let (started, is_search) = (Instant::now(), matches!(command, Command::Search(_) | Command::SearchBatch(_)));
        let outcome = obey(&mut index, command, reply_bytes).map_err(io::Error::other)?.map(Into::into);
        let time = started.elapsed();
        gateway.reply(id, &Reply { unlinked: index.unlinked(), time, outcome })?;
        if index.unlinked() > 0 {
            gateway.flush()?;
            // Linking gets as much time as searches take. They would otherwise starve it, and so stay slow.
            let owed_until = Instant::now() + if is_search { time.min(LONGEST_LINKING) } else { Duration::ZERO };
            while index.unlinked() > 0 && (Instant::now() < owed_until || !gateway.is_waiting()?) {
                index.link_one().map_err(io::Error::other)?;
            }
        }
    }
    Ok(())
}

/// The gateway has checked the command, so an error ends the worker.
fn obey(index: &mut Index, command: Command, reply_bytes: usize) -> Result<Outcome, anser_index::Error> {
    match command {
        Command::Upsert(items) => items.into_iter().try_for_each(|item| index.upsert(item))?,
        Command::Delete(ids) => ids.iter().for_each(|id| _ = index.delete(id)),
        Command::Search(query) => return search(index, &[query], ["", ""], reply_bytes),
        Command::SearchBatch(queries) => return search(index, &queries, [r#"{"results":["#, "]}"], reply_bytes),
        Command::Open(_) | Command::Report => {}
    }
    Ok(Ok(Vec::new()))
}

fn search(
    index: &Index,
    queries: &[Query],
    [opening, closing]: [&str; 2],
    reply_bytes: usize,
) -> Result<Outcome, anser_index::Error> {
    let (started, mut json) = (Instant::now(), Vec::with_capacity(1024));
    json.extend(opening.as_bytes());
    for (position, query) in queries.iter().enumerate() {
        if started.elapsed() > LONGEST_SEARCH {
            return Ok(Err(Excess::Time));
        }
        json.extend((position > 0).then_some(b','));
        write_hits(&mut json, &index.search(query)?);
        if json.len() > reply_bytes {
            return Ok(Err(Excess::Size));
        }
    }
    json.extend(closing.as_bytes());
    Ok(Ok(json))
}

/// The metadata is JSON already, and is not parsed again.
fn write_hits(json: &mut Vec<u8>, hits: &[Hit]) {
    fn field(json: &mut Vec<u8>, lead: &str, value: impl serde::Serialize) {
        json.extend(lead.as_bytes());
        // Strings and numbers cannot fail.
        let _ = serde_json::to_writer(json, &value);
    }
    json.extend(br#"{"items":["#);
    for (position, hit) in hits.iter().enumerate() {
        json.extend((position > 0).then_some(b','));
        field(json, r#"{"id":"#, hit.id);
        field(json, r#","score":"#, hit.score);
        json.extend(br#","metadata":"#);
        json.extend(hit.metadata.as_json().as_bytes());
        hit.text.inspect(|text| field(json, r#","text":"#, text));
        json.push(b'}');
    }
    json.extend(b"]}");
}

struct Gateway<'a> {
    input: BufReader<&'a UnixStream>,
    output: Vec<u8>,
    held_since: Instant,
}

impl Gateway<'_> {
    /// `None` once it has hung up.
    fn next_command(&mut self) -> io::Result<Option<(FrameId, Command)>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut header = [0; HEADER_BYTES];
        self.input.read_exact(&mut header)?;
        let header = Header::decode(&header).map_err(io::Error::other)?;
        let mut payload = vec![0; header.length];
        self.input.read_exact(&mut payload)?;
        if self.output.is_empty() {
            self.held_since = Instant::now();
        }
        Ok(Some((header.id, Command::decode(&payload).map_err(io::Error::other)?)))
    }

    fn is_waiting(&self) -> io::Result<bool> {
        let mut socket = [PollFd::new(self.input.get_ref(), PollFlags::IN)];
        let at_once = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });
        Ok(!self.input.buffer().is_empty() || rustix::io::retry_on_intr(|| poll(&mut socket, at_once))? > 0)
    }

    fn reply(&mut self, id: FrameId, reply: &Reply) -> io::Result<()> {
        frame::encode_for_index(id, &mut self.output, |out| reply.encode(out));
        let may_hold = !self.input.buffer().is_empty() && self.held_since.elapsed() < LONGEST_HOLD;
        if may_hold { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.input.get_mut().write_all(&self.output)?;
        self.output.clear();
        self.output.shrink_to(BUFFER_BYTES);
        Ok(())
    }
}
