//! Calls to tenants' own HTTP servers. The gateway is their only client, and reaches each through its keeper.
//!
//! ```text
//! admit -> reserve -> a replica's seat -> request ==keeper==> server
//!                     settle <- the reply, a piece at a time <=======
//! ```

mod exchange;
mod generation;
mod supervisor;
mod upstream;

use std::{sync::Arc, time::Instant};

use anser_base::{Code, Result};
use anser_billing::{Billing, Charge};
use bytes::Bytes;
pub(crate) use exchange::LONGEST_REPLY;
pub use generation::Generation;
use hyper::{Request, http::response::Parts};
pub(crate) use supervisor::supervise;
pub(crate) use upstream::Upstream;

use self::exchange::Exchange;
use crate::{Permit, Serving, pool::Route};

/// A server's reply, on its way to the client. It is billed when it ends or is dropped, unless it is a failure.
pub struct Passage {
    exchange: Exchange,
    bill: Bill,
}

/// One call's price, until it is known whether the call has worked.
struct Bill {
    billing: Arc<Billing>,
    permit: Permit,
    charge: Option<Charge>,
    started: Instant,
}

impl Bill {
    fn new(serving: &Serving, permit: &Permit, charge: Charge) -> Self {
        let (billing, permit) = (Arc::clone(&serving.billing), permit.clone());
        Self { billing, permit, charge: Some(charge), started: Instant::now() }
    }

    /// Only the first call of this or of [`Self::waive`] counts.
    fn pay(&mut self, exchange: &Exchange) -> Result<()> {
        let Some(mut charge) = self.charge.take() else { return Ok(()) };
        charge.count(0, exchange.share_of_time());
        let billed = self.billing.record(vec![charge]);
        self.permit.count(self.started, billed.is_ok());
        billed
    }

    fn waive(&mut self) {
        self.charge.take().inspect(|_| self.permit.count(self.started, false));
    }
}

impl Serving {
    /// Passes a request on, and returns once the head of the reply has come.
    pub async fn pass(&self, permit: &Permit, charge: Charge, request: Request<Bytes>) -> Result<(Parts, Passage)> {
        let mut bill = Bill::new(self, permit, charge);
        if let Some(shadow) = permit.shadow() {
            mirror(shadow, request.clone());
        }
        let (head, exchange) = Exchange::open(permit.route(), request).await.inspect_err(|_| bill.waive())?;
        if head.status.as_u16() >= 400 {
            bill.waive();
        }
        Ok((head, Passage { exchange, bill }))
    }
}

impl Passage {
    /// Known if the server has said.
    pub fn length(&self) -> Option<u64> {
        self.exchange.bytes_left()
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let outcome = self.exchange.next().await;
        match &outcome {
            Ok(Some(_)) if self.exchange.bytes_left() != Some(0) => {}
            Err(_) if !self.exchange.is_overdue() => self.bill.waive(),
            _ => self.bill.pay(&self.exchange)?,
        }
        outcome
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        // A failure is in the log.
        let _ = self.bill.pay(&self.exchange);
    }
}

/// Sends a copy of a request, unbilled and with nobody waiting. A shadow that has fallen behind misses it.
fn mirror(shadow: &Arc<Route>, request: Request<Bytes>) {
    let (Some(room), route) = (shadow.pool.room_for_shadow(request.body().len()), Arc::clone(shadow)) else { return };
    tokio::spawn(async move {
        let (started, _room) = (Instant::now(), room);
        let answered = async {
            let (head, mut exchange) = Exchange::open(&route, request).await?;
            while exchange.next().await?.is_some() {}
            Result::<_>::Ok(head.status.as_u16() < 400)
        };
        route.count(started, answered.await == Ok(true));
    });
}

fn failed(why: impl std::fmt::Display) -> anser_base::Error {
    Code::WorkerFailed.because(format!("the endpoint's server has failed: {why}"))
}
