//! Taking the requests of batch jobs. A job holds no credential and cannot reach us, so we connect to it.
//!
//! On each connection the job is told of its endpoint. It then sends a [`Head`] and a body, and gets the like back.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use anser_base::{Code, Error, Result};
use anser_provisioner::{Calls, Channel, Keeper};
use anser_serving::{Interface, Share};
use anser_tenants::Member;
use anser_tensor::{batch, chat, oip};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::JoinSet,
    time::sleep,
};

use super::{expect, invalid};
use crate::{http::render, server::App};

const CONNECTIONS: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Keeps a job that has yet to listen, or that only hangs up, from being dialled without a pause.
const REDIAL_PAUSE: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Head {
    length: u64,
    json_length: Option<usize>,
    route: Route,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Route {
    Infer,
    Chat,
    Completions,
}

/// For the leader. It never returns.
pub async fn attend(app: Arc<App>) {
    let mut attended = HashMap::new();
    loop {
        let callers = app.provisioner.callers();
        attended.retain(|run, _| callers.contains_key(run));
        for (run, (calls, keeper)) in callers {
            let lines: &mut JoinSet<()> = attended.entry(run).or_default();
            while lines.len() < CONNECTIONS {
                lines.spawn_on(
                    keep_line(Arc::clone(&app), calls.clone(), keeper.clone()),
                    &app.serving.next_runtime().await,
                );
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

async fn keep_line(app: Arc<App>, calls: Calls, keeper: Keeper) {
    loop {
        if let Ok(job) = keeper.connect(anser_recipes::batch::PORT).await {
            // The job sends again what was under way.
            let _ = Line { app: &app, calls: &calls, version: calls.version.to_string() }.serve(job).await;
        }
        sleep(REDIAL_PAUSE).await;
    }
}

struct Line<'a> {
    app: &'a App,
    calls: &'a Calls,
    version: String,
}

impl Line<'_> {
    async fn serve(&self, mut job: Channel) -> io::Result<()> {
        let (member, briefing) = match self.brief() {
            Ok(briefed) => briefed,
            Err(error) => return job.send(&json!({"refusal": error.message})).await,
        };
        job.send(&briefing).await?;
        loop {
            let (head, share) = (job.receive::<Head>().await?, self.app.serving.share(&member));
            let (mut sent, mut body) = ((&mut job.reader).take(head.length), Vec::new());
            let answer = match self.make_room(&share, head.length) {
                Ok(()) if sent.read_to_end(&mut body).await? as u64 != head.length => return Ok(()),
                Ok(()) => self.answer(&member, &share, head, body.into()).await,
                Err(error) => tokio::io::copy(&mut sent, &mut tokio::io::sink()).await.map(|_| Err(error))?,
            };
            match answer {
                Ok((body, json_length)) => {
                    share.release();
                    // This answer is billed and must go. If it is too much, later requests are refused.
                    let _ = share.hold(body.len());
                    job.send(&json!({"status": 200, "length": body.len(), "json_length": json_length})).await?;
                    job.writer.write_all(&body).await.and(job.writer.flush().await)?;
                }
                Err(Error { code, message, retry_after, .. }) => {
                    let (status, wait) = (code.status(), retry_after.map(|wait| wait.as_secs_f64()));
                    job.send(
                        &json!({"status": status, "length": 0, "error": message, "code": code, "retry_after": wait}),
                    )
                    .await?;
                }
            }
        }
    }

    fn brief(&self) -> Result<(Member, Value)> {
        let member = self.app.tenants.member_with_key(self.calls.key)?;
        let revision = self.app.describe(&member, self.calls.endpoint.as_str(), Some(&self.version))?;
        let briefing = json!({
            "model": revision.name,
            "openai": revision.interface() == Interface::OpenAi,
            "batched": revision.unbatched_reason().is_none(),
            "max_request_bytes": self.app.max_request_bytes,
            "signature": render::signature(&revision.signature),
        });
        Ok((member, briefing))
    }

    fn make_room(&self, share: &Share, length: u64) -> Result<()> {
        match self.app.max_request_bytes {
            limit if length > limit as u64 => Err(Code::TooLarge.because(format!("a request can have {limit} bytes"))),
            _ => share.hold(length as usize),
        }
    }

    /// Its requests are large, so they are decoded and encoded in the background.
    async fn answer(&self, member: &Member, share: &Share, head: Head, body: Bytes) -> Result<(Bytes, Option<usize>)> {
        let (Self { app, calls, version }, endpoint) = (self, self.calls.endpoint.as_str());
        app.tenants.check_key(member)?;
        let route = match head.route {
            Route::Chat => chat::Route::Chat,
            Route::Completions => chat::Route::Completions,
            Route::Infer => {
                let (permit, charge) = app.admit(member, endpoint, Some(version), Interface::Tensors).await?;
                let (held, length) = (permit.clone(), body.len());
                let decode = move || oip::decode(body, head.json_length, &held.revision().signature).map_err(invalid);
                let oip::Request { inputs, timeout, wanted } = permit.work(true, decode).await?;
                permit.hold(batch::size_in_bytes(&inputs).saturating_sub(length))?;
                expect(&permit, &wanted);
                let (outputs, held) = (app.infer(&permit, charge, inputs, timeout).await?, permit.clone());
                let encode = move || Ok(oip::encode(held.revision().served(), &wanted, &outputs.tensors));
                return permit.work(true, encode).await.map(|it| (it.body.into(), it.json_length));
            }
        };
        let mut request = share.work(true, move || chat::decode(&body, route).map_err(invalid)).await?;
        (request.model, request.streams) = (calls.endpoint.to_string(), false);
        Ok((app.generate(member, &request, Some(version)).await?.next().await?.unwrap_or_default(), None))
    }
}
