//! From decoded inputs to billed outputs.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anser_base::{Code, Error, Result, SourceId};
use anser_billing::Charge;
use anser_tenants::Member;
use anser_tensor::{
    Tensor,
    batch::{self, Splitter},
    text,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;

use crate::{
    Interface, Permit, Revision, Serving, Timing,
    batcher::{Answer, Caller, Job, Outputs},
    pool::{self, Route},
    relay,
    servers::LONGEST_REPLY,
};

/// For each replica, one piece runs while the next waits. With no more queued, other requests get their turns between.
const PIECES_AT_ONCE: usize = 2;

impl Serving {
    /// Sets aside the request's price. It is given back unless the model answers.
    pub async fn reserve(&self, member: &Member, permit: &Permit) -> Result<Charge> {
        let revision = permit.revision();
        // Workers of an endpoint's own are paid for by time already.
        let engine_time = revision.resources.is_empty().then(|| match revision.interface() {
            Interface::Tensors => Duration::from_nanos(revision.request_nanos.load(Relaxed)),
            Interface::Http | Interface::OpenAi => LONGEST_REPLY,
        });
        self.billing.reserve(member, SourceId(revision.endpoint.0), engine_time).await
    }

    /// Runs the model. Dropping the future abandons the request, which then neither runs nor is billed.
    pub async fn infer(
        &self,
        permit: &Permit,
        mut charge: Charge,
        inputs: Vec<Tensor>,
        timeout: Option<Duration>,
    ) -> Answer {
        if let (Some(max_tokens), [texts]) = (permit.revision().signature.max_tokens, &inputs[..]) {
            Box::pin(self.billing.reserve_tokens(&mut charge, text::most_tokens(texts, max_tokens))).await?;
        }
        if let Some(shadow) = permit.shadow() {
            mirror(shadow, &inputs);
        }
        self.run(permit, Some(charge), inputs, timeout).await
    }

    /// A request that another gateway has relayed is billed there, and has no charge.
    pub(crate) async fn run(
        &self,
        permit: &Permit,
        charge: Option<Charge>,
        inputs: Vec<Tensor>,
        timeout: Option<Duration>,
    ) -> Answer {
        let call = Call::new(permit.route(), Some(permit), timeout);
        let answer = if call.is_one_job(&inputs) {
            call.submit(inputs, charge, call.started).await
        } else {
            Box::pin(call.relayed_or_in_pieces(inputs)).await.and_then(|outputs| {
                let mut charges = Vec::from_iter(charge);
                charges.iter_mut().for_each(|charge| charge.count(outputs.tokens, outputs.engine_time));
                self.billing.record(charges).map(|()| outputs)
            })
        };
        permit.count(call.started, answer.is_ok());
        answer
    }
}

/// Runs a copy of a request, unbilled and with nobody waiting. A shadow that has fallen behind misses it.
fn mirror(shadow: &Arc<Route>, inputs: &[Tensor]) {
    let Some(room) = shadow.pool.room_for_shadow(batch::size_in_bytes(inputs)) else { return };
    let (route, inputs) = (Arc::clone(shadow), inputs.to_vec());
    tokio::spawn(async move {
        let (call, _room) = (Call::new(&route, None, None), room);
        let answer = if call.is_one_job(&inputs) {
            call.submit(inputs, None, call.started).await
        } else {
            call.relayed_or_in_pieces(inputs).await
        };
        route.count(call.started, answer.is_ok());
    });
}

/// One request to one revision.
struct Call<'a> {
    route: &'a Route,
    permit: Option<&'a Permit>,
    started: Instant,
    deadline: Instant,
}

impl<'a> Call<'a> {
    fn new(route: &'a Route, permit: Option<&'a Permit>, timeout: Option<Duration>) -> Self {
        let started = Instant::now();
        Self {
            route,
            permit,
            started,
            deadline: started + timeout.unwrap_or(Duration::MAX).min(route.revision.options.timeout()),
        }
    }

    fn is_one_job(&self, inputs: &[Tensor]) -> bool {
        self.route.relay.is_none() && !self.must_split(inputs)
    }

    async fn relayed_or_in_pieces(&self, inputs: Vec<Tensor>) -> Answer {
        let Some(relay) = &self.route.relay else { return self.in_pieces(inputs).await };
        let outputs = relay::call(&**relay, self.route, &inputs, self.deadline).await?;
        self.permit.map_or(Ok(()), |permit| permit.accept(&outputs.tensors)).map(|()| outputs)
    }

    fn must_split(&self, inputs: &[Tensor]) -> bool {
        let revision = &self.route.revision;
        // Rows that hold nothing are only a number that the request declares.
        let too_many = |rows| rows > revision.row_cap.load(Relaxed) && rows <= batch::size_in_bytes(inputs);
        revision.unbatched_reason().is_none() && batch::rows(inputs).is_some_and(too_many)
    }

    async fn submit(&self, inputs: Vec<Tensor>, charge: Option<Charge>, now: Instant) -> Answer {
        let (reply, answer) = oneshot::channel();
        let replica = self.route.least_loaded();
        replica.submit(Job::new(inputs, now, self.deadline, Caller { reply, permit: self.permit.cloned(), charge }));
        answer.await.unwrap_or_else(|_| Err(pool::stopping()))
    }

    async fn in_pieces(&self, inputs: Vec<Tensor>) -> Answer {
        let pieces = Pieces::admit(&self.route.revision, inputs)?;
        let mut answers = stream::iter(pieces)
            .map(|piece| self.submit(piece, None, Instant::now()))
            .buffered(PIECES_AT_ONCE * (1 + self.route.further.read().len()));

        let (mut parts, mut bytes, mut tokens, limit) = (Vec::new(), 0, 0, self.route.home.launcher.config.reply_bytes);
        let (mut engine_time, mut queue) = (Duration::ZERO, None);
        while let Some(part) = answers.try_next().await? {
            // Nobody reads a shadow's answer, and nothing counts its memory.
            if self.permit.is_none() {
                continue;
            }
            bytes += batch::footprint(&part.tensors);
            if bytes > limit {
                return Err(Code::InvalidRequest.because(format!("the answer is over the limit of {limit} bytes")));
            }
            tokens += part.tokens;
            engine_time += part.engine_time;
            queue.get_or_insert(part.timing.queue);
            parts.push(part.tensors);
        }
        if parts.is_empty() {
            return Ok(Outputs::default());
        }
        let unjoined = || {
            Code::InvalidRequest
                .because("the outputs of a large request's parts do not join; turn the endpoint's batching off")
        };
        let queue = queue.unwrap_or_default();
        let timing = Timing { queue, worker: self.started.elapsed().saturating_sub(queue), engine: engine_time };
        Ok(Outputs { tensors: batch::merge(&parts).ok_or_else(unjoined)?, tokens, engine_time, timing })
    }
}

/// A large request's rows, which count as its revision's backlog until they are taken.
struct Pieces<'a> {
    revision: &'a Revision,
    rest: Splitter,
}

impl<'a> Pieces<'a> {
    fn admit(revision: &'a Revision, inputs: Vec<Tensor>) -> Result<Self> {
        let rest = Splitter::new(inputs).ok_or_else(|| Error::internal("a request without rows was split"))?;
        let ahead = revision.unqueued_rows.fetch_add(rest.remaining() as u64, Relaxed);
        let pieces = Self { revision, rest };
        revision.check_wait(0, ahead).map(|()| pieces)
    }
}

impl Iterator for Pieces<'_> {
    type Item = Vec<Tensor>;

    fn next(&mut self) -> Option<Self::Item> {
        let rows = self.rest.remaining().min(self.revision.row_cap.load(Relaxed));
        self.revision.unqueued_rows.fetch_sub(rows as u64, Relaxed);
        (rows > 0).then(|| self.rest.take(rows))
    }
}

impl Drop for Pieces<'_> {
    fn drop(&mut self) {
        self.revision.unqueued_rows.fetch_sub(self.rest.remaining() as u64, Relaxed);
    }
}
