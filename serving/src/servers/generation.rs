//! A chat or a completion: credit is held for the most that it can use, and what the server counts is billed.

use std::time::Duration;

use anser_base::{Code, Error, Result};
use anser_billing::{Charge, Generated};
use anser_tenants::{Member, TokenRation};
use anser_tensor::chat::{self, Dialect, Tokens, Transcript};
use bytes::Bytes;
use hyper::{Request, StatusCode, header::CONTENT_TYPE};

use super::{Bill, exchange::Exchange, failed, mirror};
use crate::{Permit, Preset, Revision, Server, Serving, admission::full};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// After its last event, a reply is given this long to end, so that its connection can be used again.
const CLOSING_TIME: Duration = Duration::from_millis(100);

/// Dropping it stops the server, and bills what that has produced.
pub struct Generation {
    exchange: Exchange,
    transcript: Transcript,
    bill: Bill,
    ration: TokenRation,
    reserved: Tokens,
    /// Cleared once the credit for more has been refused.
    may_reserve_more: bool,
}

impl Serving {
    /// Returns once the server has begun to answer.
    pub async fn generate(
        &self,
        member: &Member,
        permit: &Permit,
        mut charge: Charge,
        request: &chat::Request,
    ) -> Result<Generation> {
        let reserved = request.most_tokens(server_of(permit.revision())?.max_tokens);
        let ration = self.tenants.admit_tokens(member, reserved.input + reserved.output)?;
        self.billing.reserve_generated(&mut charge, generated(reserved)).await.map_err(|it| explained(it, reserved))?;
        let mut bill = Bill::new(self, permit, charge);
        if let Some(shadow) = permit.shadow() {
            mirror(shadow, for_server(&shadow.revision, request)?);
        }
        let open = async {
            let (head, exchange) = Exchange::open(permit.route(), for_server(permit.revision(), request)?).await?;
            if !head.status.is_success() {
                return Err(refusal(head.status, exchange).await);
            }
            let is_stream =
                head.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
            Ok((exchange, Transcript::new(request, reserved.output, is_stream)))
        };
        let (exchange, transcript) = open.await.inspect_err(|_| bill.waive())?;
        Ok(Generation { exchange, transcript, bill, ration, reserved, may_reserve_more: true })
    }
}

impl Generation {
    /// The next part of the client's reply. The last one comes only once the request is billed.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        while self.transcript.out.is_empty() && self.bill.charge.is_some() {
            self.advance().await.inspect_err(|_| {
                self.bill.waive();
                self.transcript.out.clear();
            })?;
        }
        Ok(Some(std::mem::take(&mut self.transcript.out).into()).filter(|part: &Bytes| !part.is_empty()))
    }

    async fn advance(&mut self) -> Result<()> {
        let has_ended = self.transcript.is_cut() || self.read().await?;
        self.bill.permit.hold(std::mem::take(&mut self.transcript.grown_bytes))?;
        // A server's template can add more than was allowed for.
        let wanted = self.reserved.each(self.transcript.used(), u64::max);
        if let Some(charge) = self.bill.charge.as_mut().filter(|_| wanted != self.reserved && self.may_reserve_more) {
            self.may_reserve_more = self.bill.billing.reserve_generated(charge, generated(wanted)).await.is_ok();
            self.reserved = if self.may_reserve_more { wanted } else { self.reserved };
        }
        if has_ended {
            let billed = self.pay()?;
            self.transcript.finish(billed);
        }
        Ok(())
    }

    /// Returns whether there is no more.
    async fn read(&mut self) -> Result<bool> {
        if self.transcript.is_done() {
            let _ = tokio::time::timeout(CLOSING_TIME, self.exchange.next()).await;
            return Ok(true);
        }
        match self.exchange.next().await {
            Ok(Some(bytes)) => self.transcript.feed(&bytes).map(|()| false).map_err(failed),
            Ok(None) => self.transcript.feed_end().map(|()| true).map_err(failed),
            Err(_) if self.exchange.is_overdue() && self.transcript.used().output > 0 => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn pay(&mut self) -> Result<Tokens> {
        let used = self.transcript.used().each(self.reserved, u64::min);
        self.bill.charge.iter_mut().for_each(|charge| charge.count_generated(generated(used)));
        self.ration.used = used.input + used.output;
        self.bill.pay(&self.exchange).map(|()| used)
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if self.bill.charge.is_some() && self.transcript.used().output > 0 {
            // A failure is in the log.
            let _ = self.pay();
        }
    }
}

fn generated(Tokens { input, output }: Tokens) -> Generated {
    Generated { input, output }
}

fn server_of(revision: &Revision) -> Result<&Server> {
    revision.program().and_then(|it| it.server.as_ref()).ok_or_else(|| Error::internal("a chat has reached no server"))
}

fn for_server(revision: &Revision, request: &chat::Request) -> Result<Request<Bytes>> {
    let server = server_of(revision)?;
    let dialect = match server.preset {
        Some(Preset::LlamaCpp) => Dialect::LlamaCpp,
        Some(Preset::Vllm) => Dialect::Vllm,
        None => Dialect::Plain,
    };
    let head = Request::post(request.route.path()).header(CONTENT_TYPE, "application/json");
    head.body(request.for_server(dialect, server.max_tokens).into()).map_err(Error::internal)
}

fn explained(error: Error, Tokens { input, output }: Tokens) -> Error {
    let hint =
        format!("; this request needs room for {input} input and {output} output tokens, which max_tokens can lower");
    if error.code.status() == 402 { Error { message: error.message + &hint, ..error } } else { error }
}

async fn refusal(status: StatusCode, mut exchange: Exchange) -> Error {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(bytes)) = exchange.next().await
    {
        body.extend_from_slice(&bytes);
    }
    let message = chat::error_message(&body);
    match status.as_u16() {
        400 | 413 | 422 => Code::InvalidRequest.because(message),
        429 => full(message),
        503 => Code::Unavailable.because(message),
        status => failed(format_args!("it gave the status {status}: {message}")),
    }
}
