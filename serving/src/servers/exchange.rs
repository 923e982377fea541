//! One request to a server, and its reply.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anser_base::{Code, Error, Result};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{
    Request,
    body::{Body, Incoming},
    http::response::Parts,
};
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    failed,
    upstream::{Connection, Seat},
};
use crate::{
    admission::full,
    pool::{Replica, Route},
};

/// A request must end well before the lease of credit that pays for it.
pub(crate) const LONGEST_REPLY: Duration = Duration::from_mins(8);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Exchange {
    body: Incoming,
    /// Until the reply has ended.
    connection: Option<Connection>,
    seat: Seat,
    _replica: Arc<Replica>,
    longest_silence: Duration,
    ends_at: Instant,
}

impl Exchange {
    pub async fn open(route: &Route, request: Request<Bytes>) -> Result<(Parts, Self)> {
        let (began, longest_silence) = (Instant::now(), route.revision.options.timeout());
        let open = async {
            let (replica, seat, mut connection) = reach(route).await?;
            {
                let metrics = &mut route.revision.status.lock().metrics;
                (metrics.runs, metrics.rows, metrics.largest_run_rows) = (metrics.runs + 1, metrics.rows + 1, 1);
            }
            let (head, body) = seat.upstream.send(&mut connection, request).await.map_err(failed)?.into_parts();
            if head.status.is_informational() {
                return Err(failed("it has tried to switch protocols"));
            }
            let (connection, ends_at) = (Some(connection), began + LONGEST_REPLY);
            let mut exchange = Self { body, connection, seat, _replica: replica, longest_silence, ends_at };
            exchange.free_connection_if(exchange.body.is_end_stream());
            Ok((head, exchange))
        };
        timeout(longest_silence, open).await.map_err(|_| late("the request was not answered within its timeout"))?
    }

    /// It is safe to drop this future and call again.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let frame = timeout_at(self.ends_at.min(Instant::now() + self.longest_silence), self.body.frame()).await;
            if self.is_overdue() {
                return Err(late("a reply can take 8 minutes"));
            }
            let frame = frame.map_err(|_| late("the endpoint's server has been silent for the whole timeout"))?;
            let frame = frame.transpose().map_err(|_| failed("its reply has broken off"))?;
            self.seat.upstream.has_spoken.store(true, Relaxed);
            self.free_connection_if(frame.is_none() || self.body.is_end_stream());
            if let Ok(data) = frame.map(|frame| frame.into_data()).transpose() {
                return Ok(data);
            }
        }
    }

    fn free_connection_if(&mut self, has_ended: bool) {
        if let Some(connection) = self.connection.take_if(|_| has_ended) {
            self.seat.upstream.keep(connection);
        }
    }

    pub fn is_overdue(&self) -> bool {
        Instant::now() >= self.ends_at
    }

    pub fn bytes_left(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    pub fn share_of_time(&self) -> Duration {
        self.seat.share_of_time()
    }
}

async fn reach(route: &Route) -> Result<(Arc<Replica>, Seat, Connection)> {
    if route.relay.is_some() {
        return Err(Code::Unavailable.because("the lead is passing to another gateway; try again"));
    }
    let mut counted_until = Instant::now();
    let mut count_wait = || {
        let before = std::mem::replace(&mut counted_until, Instant::now());
        route.revision.status.lock().metrics.queue_time += counted_until - before;
    };
    let mut refused_at = None;
    loop {
        let replica = route.least_loaded();
        let mut seat = std::pin::pin!(replica.upstream().await?.seat());
        let refused_at = *refused_at.get_or_insert_with(|| Instant::now() + route.revision.options.max_wait());
        // The autoscaler must see a wait while it lasts, and the replica that it adds must be able to end it.
        let seat = loop {
            let seat = timeout_at(refused_at.min(Instant::now() + LOOK_INTERVAL), &mut seat).await;
            count_wait();
            match seat {
                Ok(seat) => break seat,
                Err(_) if Instant::now() >= refused_at => {
                    let millis = route.revision.options.max_wait().as_millis();
                    return Err(full(format!("the endpoint is overloaded: no replica was free for {millis} ms")));
                }
                Err(_) if Arc::strong_count(&replica) > Arc::strong_count(&route.least_loaded()) => break None,
                Err(_) => {}
            }
        };
        if let Some(seat) = seat
            && let Ok(connection) = seat.upstream.connect().await
        {
            return Ok((replica, seat, connection));
        }
        // A server that has just died is replaced, and a request that it never got can wait for that.
        drop(replica);
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}

fn late(message: &str) -> Error {
    Code::DeadlineExceeded.because(message)
}
