//! Jobs, workspaces, VMs, and what they use.

mod batches;
mod environments;
mod hosts;
mod images;
mod jobs;
mod storage;
mod training;
mod tunnel;
mod vms;
mod workspaces;

use std::{collections::BTreeMap, io, time::Duration};

use actix_web::{
    HttpResponse,
    web::{Data, Payload},
};
use anser_base::{Code, Error, Name, Result};
use anser_billing::Labels;
use anser_client::types::{self, LogQuery};
use anser_provisioner::{Isolation, Kind, Mount, Resources, Setup};
use anser_tenants::Member;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, billing::parsed, thousandths};
use crate::{
    http::{UNBUFFERED, body},
    server::App,
};

const STALL_TIMEOUT: Duration = Duration::from_mins(1);

pub fn routes(config: &mut ServiceConfig) {
    [
        jobs::routes,
        batches::routes,
        training::routes,
        workspaces::routes,
        storage::routes,
        environments::routes,
        vms::routes,
        images::routes,
        hosts::routes,
    ]
    .into_iter()
    .for_each(|add| add(config));
}

pub fn isolation(asked: types::Isolation) -> Isolation {
    match asked {
        types::Isolation::Container => Isolation::Container,
        types::Isolation::Vm => Isolation::Vm,
    }
}

pub fn setup(app: &App, asked: types::Setup) -> Result<Setup> {
    let mount = |types::Mount { volume, path, read_only }| {
        Ok(Mount {
            path: path.unwrap_or_else(|| format!("/volumes/{volume}")),
            volume: volume.parse()?,
            is_read_only: read_only,
        })
    };
    let labels = asked.labels.into_iter().map(|(name, value)| Ok((name.parse()?, value))).collect::<Result<_>>()?;
    Ok(Setup {
        resources: Resources {
            cpu_millis: thousandths("cpu", asked.cpu)?.unwrap_or(0),
            memory_bytes: asked.memory_bytes.unwrap_or(0),
            gpu_millis: thousandths("gpu", asked.gpu)?.unwrap_or(0),
            gpu_type: parsed(asked.gpu_type)?,
            isolation: app.provisioner.isolation(asked.isolation.map(isolation)),
        },
        scratch_bytes: asked.scratch_bytes,
        image: asked.image,
        image_secret: parsed(asked.image_secret)?,
        environment: parsed(asked.environment)?,
        variables: asked.variables,
        secrets: secrets(asked.secrets)?,
        mounts: asked.volumes.into_iter().map(mount).collect::<Result<_>>()?,
        labels: Labels::default().changed(labels),
    })
}

fn secrets(named: BTreeMap<String, String>) -> Result<BTreeMap<String, Name>> {
    named.into_iter().map(|(variable, secret)| Ok((variable, secret.parse()?))).collect()
}

/// A body of any length, whose failures keep their causes.
fn incoming(body: Payload) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(body, async |mut body| {
        let stalled = |_| Code::RequestTimeout.because("the upload has stalled for a minute");
        let chunk = tokio::time::timeout(STALL_TIMEOUT, body.next())
            .await
            .map_err(stalled)?
            .transpose()
            .map_err(body::broken)?;
        Ok::<_, Error>(chunk.map(|chunk| (chunk, body)))
    })
    .map(|chunk| chunk.map_err(io::Error::other))
}

fn archive(chunks: impl Stream<Item = io::Result<Bytes>> + 'static) -> Reply {
    Ok(HttpResponse::Ok().content_type("application/x-tar").streaming(chunks))
}

async fn log(app: Data<App>, by: Member, kind: Kind, name: &str, LogQuery { offset, follow }: LogQuery) -> Reply {
    let chunks =
        app.provisioner.log(by.tenant(), kind, &name.parse()?, offset.unwrap_or(0), follow.unwrap_or(false)).await?;
    Ok(log_response(app, by, chunks))
}

pub fn log_response(
    app: Data<App>,
    by: Member,
    chunks: impl Stream<Item = io::Result<Bytes>> + 'static,
) -> HttpResponse {
    // Following can outlast the right to read. It breaks off, so that nobody takes that for the log's end.
    let chunks = chunks.map(move |chunk| app.tenants.check_key(&by).map_err(io::Error::other).and(chunk));
    // A browser must not take it for a page.
    HttpResponse::Ok()
        .content_type("text/plain; charset=utf-8")
        .insert_header(("x-content-type-options", "nosniff"))
        .insert_header(UNBUFFERED)
        .streaming(chunks)
}
