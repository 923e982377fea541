//! What the inference protocols share: one way in, and one account of what an endpoint is.

pub mod batches;
pub mod triton;

use std::{ops::Range, sync::Arc, time::Duration};

use anser_base::{Code, Error, Result};
use anser_billing::Charge;
use anser_serving::{Generation, Interface, Outputs, Permit, Revision, State};
use anser_tenants::{Caller, Member, Permission};
use anser_tensor::{BadRequest, Tensor, chat, oip};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::TryFutureExt;

use crate::server::App;

/// More text than this is parsed off the thread that serves it, which other tenants share.
pub const INLINE_BYTES: usize = 64 << 10;
/// A client that retries at once would otherwise keep that thread busy with refusals. The pause varies, or
/// its connections would come back together in waves.
const FLOOD_PAUSE_MILLIS: Range<u64> = 0..200;

impl App {
    /// Reads an `Authorization` header: `Bearer KEY`, or Basic with the key as the password.
    pub fn authenticate(&self, header: Option<&str>) -> Result<Caller> {
        let missing = || Code::Unauthenticated.because("send a key or token as 'Authorization: Bearer KEY'");
        let (scheme, credential) = header.and_then(|header| header.split_once(' ')).ok_or_else(missing)?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return self.tenants.authenticate(credential.trim_ascii());
        }
        let pair = scheme
            .eq_ignore_ascii_case("basic")
            .then(|| BASE64_STANDARD.decode(credential.trim_ascii()).ok())
            .flatten();
        let (_user, password) =
            pair.as_deref().and_then(|pair| str::from_utf8(pair).ok()?.split_once(':')).ok_or_else(missing)?;
        self.tenants.authenticate(password)
    }

    /// Checks a request's scope, rate, queue and credit.
    pub async fn admit(
        &self,
        member: &Member,
        endpoint: &str,
        version: Option<&str>,
        interface: Interface,
    ) -> Result<(Permit, Charge)> {
        self.telemetry.trace_admission(member, endpoint);
        let admit = async {
            member.require(Permission::Infer, Some(endpoint))?;
            let permit = self.serving.admit(member, endpoint, version)?;
            permit.revision().check_interface(interface)?;
            let charge = self.serving.reserve(member, &permit).await?;
            Ok((permit, charge))
        };
        match admit.await {
            Ok(admitted) => Ok(admitted),
            Err(refusal) => Err(self.slow_a_flood(member, refusal).await),
        }
    }

    pub async fn slow_a_flood(&self, member: &Member, refusal: Error) -> Error {
        if self.tenants.is_flooding(member) {
            Box::pin(tokio::time::sleep(Duration::from_millis(fastrand::u64(FLOOD_PAUSE_MILLIS)))).await;
        }
        refusal
    }

    /// Runs the model. Dropping the future abandons the request, which then neither runs nor is billed.
    pub fn infer(
        &self,
        permit: &Permit,
        charge: Charge,
        inputs: Vec<Tensor>,
        timeout: Option<Duration>,
    ) -> impl Future<Output = Result<Outputs>> {
        self.serving
            .infer(permit, charge, inputs, timeout)
            .inspect_ok(|outputs| self.telemetry.trace_run(outputs.timing))
    }

    /// Admits a chat or a completion, and returns once its server has begun to answer.
    pub async fn generate(
        &self,
        member: &Member,
        request: &chat::Request,
        version: Option<&str>,
    ) -> Result<Generation> {
        let (permit, charge) = self.admit(member, &request.model, version, Interface::OpenAi).await?;
        // Itself, and the copy for the server.
        permit.hold(2 * request.size_bytes)?;
        self.serving.generate(member, &permit, charge, request).await
    }

    /// Fails from the moment that the server is told to stop, even while it still answers.
    pub fn check_ready(&self) -> Result<()> {
        if self.cluster.is_leaving() { Err(Code::Unavailable.because("the server is stopping")) } else { Ok(()) }
    }

    /// For a call that only describes an endpoint.
    pub fn describe(&self, member: &Member, endpoint: &str, version: Option<&str>) -> Result<Arc<Revision>> {
        may_see(member, Some(endpoint))?;
        self.serving.revision(member.tenant(), endpoint, version)
    }

    /// The endpoints that the member may call or read. Listing them counts as a management call.
    pub fn describe_all(&self, member: &Member) -> Result<Vec<Arc<Revision>>> {
        self.tenants.admit_management(member)?;
        may_see(member, None).or_else(|_| member.require_on_some_endpoint(Permission::Infer))?;
        let mut revisions = self.serving.revisions(member.tenant());
        revisions.retain(|revision| may_see(member, Some(revision.name.as_str())).is_ok());
        Ok(revisions)
    }
}

fn may_see(member: &Member, endpoint: Option<&str>) -> Result<()> {
    member.require(Permission::Read, None).or_else(|_| member.require(Permission::Infer, endpoint))
}

/// An endpoint that has scaled to zero is ready, in that it will answer.
pub fn check_ready(revision: &Revision) -> Result<()> {
    match revision.state() {
        State::Ready | State::Asleep => Ok(()),
        State::Loading => Err(Code::Unavailable.because("the endpoint is loading")),
        State::Failed(reason) => Err(Code::Unavailable.because(reason)),
    }
}

pub fn invalid(BadRequest(message): BadRequest) -> Error {
    Code::InvalidRequest.because(message)
}

/// Has an answer that cannot be given in the wanted form refused before it is billed.
pub fn expect(permit: &Permit, wanted: &oip::Wanted) {
    if wanted.classifies() {
        permit.expect_overhead(oip::classified_size);
    }
    permit.expect_outputs(&wanted.names);
}

/// Whether an answer is too large to write on the thread that serves it.
pub fn is_large(permit: &Permit, outputs: &Outputs) -> bool {
    permit.answer_size(&outputs.tensors) > INLINE_BYTES / 4
}
