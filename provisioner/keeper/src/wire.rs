//! The keeper's side of a connection. A frame is a length in four bytes, and that many more.
//!
//! A message is a frame of JSON. A stream is frames of bytes, an empty one, and then the keeper's `Result`.

use std::io::{self, Read, Write};

use serde::{Serialize, de::DeserializeOwned};

pub const MAX_FRAME_BYTES: usize = 4 << 20;

fn write_frame(to: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat())
}

fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut bytes = vec![0; checked(u32::from_be_bytes(length))?];
    from.read_exact(&mut bytes).map(|()| bytes)
}

pub(crate) fn checked(length: u32) -> io::Result<usize> {
    Some(length as usize)
        .filter(|&length| length <= MAX_FRAME_BYTES)
        .ok_or_else(|| io::Error::other("a frame is too long"))
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    write_frame(to, &serde_json::to_vec(message)?)
}

pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_frame(from)?)?)
}

pub fn answer<T: Serialize>(to: &mut impl Write, outcome: io::Result<T>) -> io::Result<()> {
    let in_full = |error: io::Error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    };
    send(to, &outcome.map_err(in_full))
}

/// Lets `take` read a stream, and answers with what it returns.
pub fn take_stream<S: Read + Write>(
    socket: &mut S,
    take: impl FnOnce(&mut Incoming<S>) -> io::Result<()>,
) -> io::Result<()> {
    let mut incoming = Incoming { socket, frame: io::Cursor::default(), has_ended: false };
    let outcome = take(&mut incoming);
    // The sender reads nothing until it has sent all.
    io::copy(&mut incoming, &mut io::sink())?;
    answer(socket, outcome)
}

pub fn give_stream<S: Write>(socket: &mut S, give: impl FnOnce(&mut Outgoing<S>) -> io::Result<()>) -> io::Result<()> {
    let outcome = give(&mut Outgoing(socket));
    write_frame(socket, &[]).and_then(|()| answer(socket, outcome))
}

pub struct Incoming<'a, S> {
    socket: &'a mut S,
    frame: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<S: Read> Read for Incoming<'_, S> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended && self.frame.position() == self.frame.get_ref().len() as u64 {
            self.frame = io::Cursor::new(read_frame(self.socket)?);
            self.has_ended = self.frame.get_ref().is_empty();
        }
        self.frame.read(into)
    }
}

pub struct Outgoing<'a, S>(&'a mut S);

impl<S: Write> Write for Outgoing<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(MAX_FRAME_BYTES)];
        if bytes.is_empty() { Ok(0) } else { write_frame(self.0, bytes).map(|()| bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
