//! One nonblocking HTTP/1.1 connection, with one request at a time.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

const READ_SIZE: usize = 4096;

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub status: u16,
    /// The server takes no further request on this connection.
    pub closes: bool,
}

pub struct Connection {
    socket: TcpStream,
    written: usize,
    received: Vec<u8>,
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, written: 0, received: Vec::with_capacity(READ_SIZE) })
    }

    /// Takes the exchange one system call further. Once it has given the answer, the next call starts another.
    pub fn advance(&mut self, request: &[u8]) -> io::Result<Option<Answer>> {
        match self.transfer(request) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            result => result?,
        }
        let answer = parse(&self.received)?;
        if answer.is_some() {
            self.written = 0;
            self.received.clear();
        }
        Ok(answer)
    }

    fn transfer(&mut self, request: &[u8]) -> io::Result<()> {
        if self.written < request.len() {
            self.written += self.socket.write(&request[self.written..])?;
            return Ok(());
        }
        let mut chunk = [0; READ_SIZE];
        match self.socket.read(&mut chunk)? {
            0 => return Err(io::Error::other("the server closed a connection without answering")),
            count => self.received.extend_from_slice(&chunk[..count]),
        }
        Ok(())
    }
}

/// The answer in `bytes`, once all of it is there.
fn parse(bytes: &[u8]) -> io::Result<Option<Answer>> {
    let Some(head_length) = bytes.windows(4).position(|window| window == b"\r\n\r\n") else { return Ok(None) };
    let head = String::from_utf8_lossy(&bytes[..head_length]);
    let header = |wanted: &str| {
        let mut fields = head.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    let status = head.split_whitespace().nth(1).and_then(|code| code.parse().ok());
    let length = header("content-length").and_then(|value| value.parse::<usize>().ok());
    let (Some(status), Some(length)) = (status, length) else {
        return Err(io::Error::other(format!("an answer has no status or no Content-Length: {head}")));
    };
    let closes = header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"));
    Ok((bytes.len() - head_length - 4 >= length).then_some(Answer { status, closes }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_counts_only_with_its_last_byte() {
        let bytes = b"HTTP/1.1 429 Too Many Requests\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}";
        assert!((0..bytes.len()).all(|end| parse(&bytes[..end]).unwrap().is_none()));
        assert_eq!(parse(bytes).unwrap(), Some(Answer { status: 429, closes: true }));
    }

    #[test]
    fn an_answer_of_unknown_length_is_an_error() {
        assert!(parse(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n").is_err());
    }
}
