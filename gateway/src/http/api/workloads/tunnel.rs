//! Passing bytes between a WebSocket and a service of a workspace or a VM.

use std::time::Duration;

use actix_web::{
    HttpRequest,
    web::{Data, Payload},
};
use actix_ws::{Item, Message, MessageStream, Session};
use anser_base::{Code, Error, WorkloadId};
use anser_provisioner::{Channel, Kind, Service};
use anser_tenants::Member;
use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    http::{api::Reply, browser, workspace_origin::revoked},
    server::App,
};

const MAX_MESSAGE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 32 << 10;
/// Well within the minute after which proxies drop a quiet connection.
const PING_INTERVAL: Duration = Duration::from_secs(25);

pub async fn open(
    by: Member,
    app: Data<App>,
    kind: Kind,
    (name, service): (String, String),
    request: HttpRequest,
    body: Payload,
) -> Reply {
    let workload = app.provisioner.workload(by.tenant(), kind, &name.parse()?).await?.id;
    let service = match (service.as_str(), kind) {
        ("ssh", _) => Service::Ssh,
        ("vnc", _) => Service::Vnc,
        ("console", Kind::Vm) => Service::Console,
        (other, _) => return Err(Error::not_found("service", other).into()),
    };
    let (response, session, messages) =
        actix_ws::handle_with_protocols(&request, body, browser::tenant_protocol(&request).as_slice())
            .map_err(|_| Code::InvalidRequest.because("a tunnel is a WebSocket"))?;
    let permit = app.provisioner.stream_permit(by.tenant())?;
    let channel = app.provisioner.connect(by.tenant(), workload, service).await?;
    actix_web::rt::spawn(async move {
        relay(&app, &by, workload, channel, session, messages).await;
        drop(permit);
    });
    Ok(response)
}

/// Until either side closes, or the member's key is revoked.
async fn relay(
    app: &App,
    by: &Member,
    workload: WorkloadId,
    channel: Channel,
    session: Session,
    messages: MessageStream,
) {
    let (Channel { mut reader, mut writer }, mut messages) = (channel, messages.max_frame_size(MAX_MESSAGE_BYTES));
    let (mut inward_session, mut outward_session) = (session.clone(), session.clone());
    let inward = async {
        loop {
            match messages.recv().await?.ok()? {
                Message::Binary(bytes)
                | Message::Continuation(Item::FirstBinary(bytes) | Item::Continue(bytes) | Item::Last(bytes)) => {
                    app.provisioner.touch(workload);
                    writer.write_all(&bytes).await.ok()?;
                }
                Message::Ping(bytes) => inward_session.pong(&bytes).await.ok()?,
                Message::Pong(_) | Message::Nop => {}
                _ => return Some(()),
            }
        }
    };
    let outward = async {
        loop {
            let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
            match tokio::time::timeout(PING_INTERVAL, reader.read_buf(&mut chunk)).await {
                Ok(Ok(1..)) => outward_session.binary(chunk).await.map(|()| app.provisioner.touch(workload)).ok()?,
                Ok(_) => return Some(()),
                Err(_) => outward_session.ping(b"").await.ok()?,
            }
        }
    };
    tokio::select! {
        _ = inward => {}
        _ = outward => {}
        () = revoked(app, by) => {}
    }
    let _ = session.close(None).await;
}
