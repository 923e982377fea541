//! Workers that are paid for by time run under the leader alone, so a tenant pays for one GPU and not for one on each
//! gateway. The others check, decode and bill such a request as any other, and pass its tensors on. The leader's
//! batcher and autoscaler thus see everyone's load.

use std::time::{Duration, Instant};

use anser_base::{Code, Error, Name, Result, TenantId};
use anser_tensor::{
    Tensor,
    frame::{self, BatchResult, Command, FrameId, HEADER_BYTES, Header, Outcome, Reply, Slot},
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::{Outputs, Serving, Timing, batcher::Answer, pool::Route, routing::Choice};

/// Says what a relayed frame is for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    tenant: TenantId,
    endpoint: Name,
    version: u32,
    timeout: Duration,
}

pub trait Relay: Send + Sync {
    /// Has [`Serving::answer_relayed`] called on the leader, on one after another if need be.
    fn send(&self, call: Relayed, frame: Bytes) -> BoxFuture<'_, Result<Bytes>>;
}

pub(crate) async fn call(relay: &dyn Relay, route: &Route, inputs: &[Tensor], deadline: Instant) -> Answer {
    let (tenant, revision, started) = (route.home.launcher.tenant, &route.revision, Instant::now());
    let (timeout, mut sent) = (deadline.saturating_duration_since(started), Vec::new());
    frame::encode_run(FrameId(1), Slot(0), [inputs].into_iter(), &mut sent);
    let call = Relayed { tenant, endpoint: revision.name.clone(), version: revision.version, timeout };
    let late = |_| Code::DeadlineExceeded.because("the request was not answered within its timeout");
    let (header, payload) = split(tokio::time::timeout(timeout, relay.send(call, sent.into())).await.map_err(late)??)?;
    let Reply::Ran(mut result) = Reply::decode(header, payload).map_err(Error::internal)? else {
        return Err(senseless());
    };
    let Some(Outcome::Answered { outputs, tokens }) = result.outcomes.pop() else { return Err(senseless()) };
    let timing = Timing { queue: Duration::ZERO, worker: started.elapsed(), engine: result.engine_time };
    Ok(Outputs { tensors: outputs, tokens: tokens.into(), engine_time: result.engine_time, timing })
}

impl Serving {
    /// Unbilled. `None` if this gateway has no workers for that endpoint, as it does not lead, or not yet.
    pub async fn answer_relayed(&self, call: &Relayed, frame: Bytes) -> Result<Option<Vec<u8>>> {
        // The other gateway may not have heard of a rollout yet.
        let route = self.with_routing(call.tenant, call.endpoint.as_str(), |routing| {
            Ok(routing.routes().find(|route| route.revision.version == call.version).unwrap_or(&routing.stable).clone())
        })?;
        if route.relay.is_some() || self.check_running().is_err() {
            return Ok(None);
        }
        let (header, payload) = split(frame)?;
        let Ok(Command::Run { mut requests, .. }) = Command::decode(header, payload) else { return Err(senseless()) };
        let inputs = requests.pop().ok_or_else(senseless)?;
        let permit = self.place(Choice { route, shadow: None }, self.tenants.limits_of(call.tenant)?)?;
        permit.hold(frame::encoded_size(&inputs))?;

        let Outputs { tensors, tokens, engine_time, .. } = self.run(&permit, None, inputs, Some(call.timeout)).await?;
        let (outcomes, mut reply) = (vec![Outcome::Answered { outputs: tensors, tokens: tokens as u32 }], Vec::new());
        Reply::Ran(BatchResult { runs: 1, engine_time, outcomes }).encode(header.id, &mut reply);
        Ok(Some(reply))
    }
}

fn split(frame: Bytes) -> Result<(Header, Bytes)> {
    let header = Header::decode(frame.first_chunk().ok_or_else(senseless)?).map_err(Error::internal)?;
    Ok((header, frame.slice(HEADER_BYTES..)))
}

fn senseless() -> Error {
    Error::internal("another gateway has sent a senseless frame")
}
