//! One request, sent on a schedule over a pool of connections.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::connection::Connection;

/// The life of one request. Times count from the start of the run.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub due: Duration,
    /// When it was both due and had a connection. Only the delay from here to `sent` is the generator's fault.
    pub ready: Duration,
    pub sent: Duration,
    pub answered: Duration,
    pub status: u16,
    pub closed: bool,
}

pub struct Stream {
    address: SocketAddr,
    request: Vec<u8>,
    samples: Vec<Sample>,
    next: usize,
    /// With the time since which each is free. They are used in turn, so that none idles until the server closes it.
    free: VecDeque<(Connection, Duration)>,
    /// With the sample that each carries.
    busy: VecDeque<(Connection, usize)>,
}

impl Stream {
    pub fn open(address: SocketAddr, connections: usize, request: Vec<u8>, times: Vec<Duration>) -> io::Result<Self> {
        let free = (0..connections).map(|_| Ok((Connection::open(address)?, Duration::ZERO)));
        Ok(Self {
            address,
            request,
            samples: times.into_iter().map(|due| Sample { due, ..Sample::default() }).collect(),
            next: 0,
            free: free.collect::<io::Result<_>>()?,
            busy: VecDeque::with_capacity(connections),
        })
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn is_done(&self) -> bool {
        self.next == self.samples.len() && self.busy.is_empty()
    }

    /// Sends at most one request and polls one connection, so that a busy stream cannot hold up a quiet one.
    pub fn step(&mut self, start: Instant) -> io::Result<()> {
        let now = start.elapsed();
        if let Some(sample) = self.samples.get_mut(self.next)
            && sample.due <= now
            && let Some((connection, since)) = self.free.pop_front()
        {
            (sample.ready, sample.sent) = (sample.due.max(since), now);
            self.next += 1;
            self.advance(connection, self.next - 1, start)?;
        }
        match self.busy.pop_front() {
            Some((connection, index)) => self.advance(connection, index, start),
            None => Ok(()),
        }
    }

    fn advance(&mut self, mut connection: Connection, index: usize, start: Instant) -> io::Result<()> {
        let Some(answer) = connection.advance(&self.request)? else {
            self.busy.push_back((connection, index));
            return Ok(());
        };
        let sample = &mut self.samples[index];
        (sample.answered, sample.status, sample.closed) = (start.elapsed(), answer.status, answer.closes);
        if answer.closes {
            // This blocks if the server's queue of new connections is full, which then shows as lag.
            connection = Connection::open(self.address)?;
        }
        self.free.push_back((connection, sample.answered));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    #[test]
    fn a_stall_counts_against_the_requests_that_it_kept_from_being_sent() {
        const STALL: Duration = Duration::from_millis(50);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let times = (0..3).map(Duration::from_millis).collect();
        let mut stream = Stream::open(listener.local_addr().unwrap(), 1, b"?".to_vec(), times).unwrap();
        let start = Instant::now();
        thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            thread::sleep(STALL);
            while socket.read_exact(&mut [0]).is_ok() {
                socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
            }
        });
        while !stream.is_done() {
            stream.step(start).unwrap();
        }
        let last = stream.samples()[2];
        assert_eq!((last.status, last.due), (200, Duration::from_millis(2)));
        assert!(STALL <= last.ready && last.ready <= last.sent && last.sent < last.answered);
    }
}
