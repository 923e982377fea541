//! The bounds on what one tenant can have waiting. Tenants share none of them.

use std::{
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use anser_base::{Code, Error, Result};
use anser_tenants::{Limits, Member};
use anser_tensor::{Signature, Tensor, batch, oip::OutputNames};

use crate::{
    Serving,
    pool::{Pool, Route},
    revision::Revision,
    routing::Choice,
};

/// A request's place among those that wait, run or are being answered. The last clone frees it.
#[derive(Clone)]
pub struct Permit(Arc<Place>);

/// The most bytes that writing an answer adds to it, beyond those of its values.
pub type Overhead = fn(&Signature, &[Tensor]) -> usize;

struct Place {
    route: Arc<Route>,
    shadow: Option<Arc<Route>>,
    share: Share,
    /// Whether the request is in its revision's metrics yet.
    counted: AtomicBool,
    overhead: OnceLock<Overhead>,
    output_names: OnceLock<OutputNames>,
}

/// How an endpoint is called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    Tensors,
    Http,
    OpenAi,
}

/// What one request uses of its tenant's memory and background threads. Dropping it gives the memory back.
///
/// A request that names its endpoint in its body has one of these before it has a [`Permit`].
pub struct Share {
    pool: Arc<Pool>,
    bytes: AtomicUsize,
    max_tenant_bytes: usize,
}

/// A search's place among its tenant's requests. Dropping it frees the place.
pub struct Seat(Share);

impl Serving {
    /// Checks the rate, and the number of requests under way.
    pub fn admit_search(&self, member: &Member) -> Result<Seat> {
        self.tenants.admit_inference(member)?;
        let seat = Seat(self.share(member));
        self.check_room(seat.pool.requests.fetch_add(1, SeqCst), member.limits()).map(|()| seat)
    }

    /// Checked after counting, so that a drain either waits for a request or refuses it.
    fn check_room(&self, under_way: usize, Limits { concurrent_requests: most, .. }: Limits) -> Result<()> {
        self.check_running()?;
        match under_way < most as usize {
            true => Ok(()),
            false => Err(full(format!("this tenant has its limit of {most} concurrent requests"))),
        }
    }

    pub fn share(&self, member: &Member) -> Share {
        self.share_of(self.pool(member.tenant()))
    }

    fn share_of(&self, pool: Arc<Pool>) -> Share {
        Share { pool, bytes: 0.into(), max_tenant_bytes: self.settings.tenant_queue_bytes }
    }

    /// Checks the rate and the queues. Call it as soon as the endpoint is known.
    pub fn admit(&self, member: &Member, endpoint: &str, version: Option<&str>) -> Result<Permit> {
        self.tenants.admit_inference(member)?;
        self.place(self.with_routing(member.tenant(), endpoint, |routing| routing.choose(version))?, member.limits())
    }

    pub(crate) fn place(&self, Choice { route, shadow }: Choice, limits: Limits) -> Result<Permit> {
        let (of_tenant, of_endpoint) =
            (route.pool.requests.fetch_add(1, SeqCst), route.revision.admitted.fetch_add(1, SeqCst));
        let permit = Permit(Arc::new(Place {
            share: self.share_of(Arc::clone(&route.pool)),
            route,
            shadow,
            counted: false.into(),
            overhead: OnceLock::new(),
            output_names: OnceLock::new(),
        }));

        self.check_room(of_tenant, limits)?;
        let endpoint_limit = permit.revision().options.max_queue;
        if of_endpoint >= endpoint_limit as usize {
            return Err(full(format!("the endpoint's queue is full, with {endpoint_limit} requests")));
        }
        // A large request lets others run between its pieces, so its rows delay only other large ones.
        permit.revision().check_wait(of_endpoint, 0)?;
        Ok(permit)
    }
}

impl Permit {
    pub fn revision(&self) -> &Revision {
        &self.0.route.revision
    }

    /// For a form of answer that can be far larger than its tensors. One with no room is refused before it is billed.
    pub fn expect_overhead(&self, overhead: Overhead) {
        let _ = self.0.overhead.set(overhead);
    }

    /// An answer that lacks one of these is likewise refused.
    pub fn expect_outputs(&self, names: &OutputNames) {
        if !names.is_empty() {
            let _ = self.0.output_names.set(names.clone());
        }
    }

    /// Checks that an answer can be given, and counts its memory.
    pub(crate) fn accept(&self, outputs: &[Tensor]) -> Result<()> {
        let has_all = self.0.output_names.get().map_or(Ok(()), |names| names.check(outputs));
        has_all.map_err(|lack| Code::InvalidRequest.because(lack.0)).and_then(|()| self.hold(self.answer_size(outputs)))
    }

    pub fn answer_size(&self, outputs: &[Tensor]) -> usize {
        let overhead = self.0.overhead.get().map_or(0, |overhead| overhead(&self.revision().signature, outputs));
        batch::footprint(outputs) + overhead.min(self.max_tenant_bytes)
    }

    pub(crate) fn shadow(&self) -> Option<&Arc<Route>> {
        self.0.shadow.as_ref()
    }

    pub(crate) fn count(&self, started: Instant, answered: bool) {
        self.0.counted.store(true, SeqCst);
        self.0.route.count(started, answered);
    }

    pub(crate) fn route(&self) -> &Route {
        &self.0.route
    }
}

impl Deref for Permit {
    type Target = Share;

    fn deref(&self) -> &Share {
        &self.0.share
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if !*self.counted.get_mut() {
            self.route.revision.status.lock().metrics.refusals += 1;
        }
        self.route.pool.requests.fetch_sub(1, SeqCst);
        self.route.revision.admitted.fetch_sub(1, SeqCst);
    }
}

impl Deref for Seat {
    type Target = Share;

    fn deref(&self) -> &Share {
        &self.0
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.pool.requests.fetch_sub(1, SeqCst);
    }
}

impl Share {
    /// Counts memory that the request or its answer holds. The bytes count even if they are too many.
    pub fn hold(&self, bytes: usize) -> Result<()> {
        self.bytes.fetch_add(bytes, SeqCst);
        let limit = self.max_tenant_bytes;
        if self.pool.bytes.fetch_add(bytes, SeqCst) + bytes > limit {
            return Err(full(format!("this tenant's requests and answers hold their limit of {limit} bytes")));
        }
        Ok(())
    }

    pub fn release(&self) {
        self.pool.bytes.fetch_sub(self.bytes.swap(0, SeqCst), SeqCst);
    }

    /// Does `work` here, or if it is `slow` on the tenant's share of the background threads.
    pub async fn work<T: Send + 'static>(
        &self,
        slow: bool,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !slow {
            return work();
        }
        let turn = Box::pin(Arc::clone(&self.pool.background).acquire_owned()).await.map_err(Error::internal)?;
        let work = move || {
            let _turn = turn;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}

pub(crate) fn full(message: String) -> Error {
    Code::QueueFull.because(message).retry_after(Duration::from_secs(1))
}
