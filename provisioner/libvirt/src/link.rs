//! The connection to one host, and what it has last said.

use std::{
    io,
    net::IpAddr,
    path::Path,
    sync::{Arc, Weak},
    time::Duration,
};

use anser_base::{Code, Error, HostId, Result, RunId, Time, Unscoped};
use anser_host_protocol::{
    ARGUMENT, BUSY, CONNECTION_WINDOW_BYTES, Digest, Door, Inventory, Opening, Outbound, Report, STREAM_WINDOW_BYTES,
    host_client::HostClient,
};
use anser_outbound::{IpNet, NOT_PUBLIC, Reach};
use anser_provisioner::{Channel, Gpu, Isolation, Machine, Standing};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};
use serde_json::json;
use tokio::{io::AsyncRead, time::timeout};
use tokio_util::{
    io::{ReaderStream, StreamReader},
    task::AbortOnDropHandle,
};
use tonic::{Status, transport::Endpoint};

use crate::{Intent, Libvirt, entity::host};

/// A host reports each second.
pub const SILENT_AFTER: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const CHUNK_BYTES: usize = 64 << 10;

type Client = HostClient<tonic::transport::Channel>;

pub struct Link {
    pub id: HostId,
    row: Mutex<host::Model>,
    news: Mutex<News>,
    client: Option<Client>,
    /// Held while it is sent an image, so that it gets each once.
    pub receiving: tokio::sync::Mutex<()>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct News {
    pub inventory: Inventory,
    pub heard_at: Option<Time>,
    pub silence: Option<String>,
}

fn causes(error: &dyn std::error::Error) -> String {
    let last = std::iter::successors(Some(error), |error| error.source()).last();
    last.map(ToString::to_string).unwrap_or_default()
}

fn silent() -> Error {
    Code::Unavailable.because("its host does not answer")
}

/// Only a refusal's words are for a tenant.
pub fn failure(status: Status) -> Error {
    match status.code() {
        _ if std::error::Error::source(&status).is_some() => silent(),
        tonic::Code::InvalidArgument => Code::InvalidRequest.because(status.message()),
        BUSY => Code::InUse.because(status.message()),
        tonic::Code::Internal => {
            tracing::error!("a host has failed: {}", status.message());
            Code::Internal.because("its host has failed; the server's log has the cause")
        }
        _ => silent(),
    }
}

/// A call whose messages are what `bytes` yields. A failure to read ends them.
fn with_bytes<R: AsyncRead + Send + 'static>(
    argument: serde_json::Value,
    bytes: R,
) -> Result<tonic::Request<impl Stream<Item = Bytes> + use<R>>> {
    let chunks = ReaderStream::with_capacity(bytes, CHUNK_BYTES).filter_map(|chunk| std::future::ready(chunk.ok()));
    let mut request = tonic::Request::new(chunks);
    request.metadata_mut().insert(ARGUMENT, argument.to_string().parse().map_err(Error::internal)?);
    Ok(request)
}

impl Link {
    pub fn to(row: host::Model, driver: &Libvirt) -> Arc<Self> {
        let connect = |(address, certificate): (&String, &String)| {
            let tls = driver.credentials.tls(certificate).timeout(SILENT_AFTER);
            let endpoint = Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls)?;
            let endpoint = endpoint.connect_timeout(SILENT_AFTER).http2_keep_alive_interval(SILENT_AFTER);
            let endpoint = endpoint.initial_stream_window_size(STREAM_WINDOW_BYTES);
            Ok(Client::new(endpoint.initial_connection_window_size(CONNECTION_WINDOW_BYTES).connect_lazy()))
        };
        let (client, silence) = match row.address.as_ref().zip(row.certificate.as_ref()).map(connect) {
            Some(Ok::<_, tonic::transport::Error>(client)) => (Some(client), "it has not answered yet".into()),
            Some(Err(error)) => (None, causes(&error)),
            None => (None, "it has not joined".into()),
        };
        let inventory = serde_json::from_value(row.inventory.clone()).unwrap_or_default();
        let news = News { inventory, heard_at: None, silence: Some(silence) }.into();
        let listener = listen(Weak::clone(&driver.this), row.id, client.clone(), outbound(&driver.settings.reach));
        let _listener = AbortOnDropHandle::new(tokio::spawn(listener));
        Arc::new(Self { id: row.id, row: row.into(), news, client, receiving: Default::default(), _listener })
    }

    pub fn row(&self) -> host::Model {
        self.row.lock().clone()
    }

    pub fn set_intent(&self, intent: Intent) {
        self.row.lock().intent = intent;
    }

    pub fn news(&self) -> News {
        self.news.lock().clone()
    }

    pub fn has_joined(&self) -> bool {
        self.row.lock().certificate.is_some()
    }

    pub fn answers(&self) -> bool {
        self.news.lock().silence.is_none()
    }

    pub fn client(&self) -> Result<Client> {
        self.client.clone().filter(|_| self.answers()).ok_or_else(silent)
    }

    pub fn machine(&self) -> Machine {
        let (intent, news) = (self.row.lock().intent, self.news());
        let gpu = |gpu: anser_host_protocol::Gpu| {
            Some(Gpu {
                kind: gpu.kind?.parse().ok()?,
                id: gpu.address,
                has_fractions: false,
                iommu_group: gpu.iommu_group,
            })
        };
        let is_whole = |gpu: &anser_host_protocol::Gpu| {
            let mut group = news.inventory.gpus.iter().filter(|other| gpu.functions.contains(&other.address));
            gpu.is_usable() && group.all(|other| other.is_usable())
        };
        Machine {
            name: self.id.to_string(),
            cpu_millis: u64::from(news.inventory.cpus) * 1000,
            memory_bytes: news.inventory.memory_bytes,
            gpus: news.inventory.gpus.iter().filter(|gpu| is_whole(gpu)).cloned().filter_map(gpu).collect(),
            isolation: Isolation::Vm,
            fabric: None,
            standing: match intent {
                _ if news.silence.is_some() => Standing::Silent,
                Intent::Open => Standing::Open,
                Intent::Cordoned => Standing::Closed,
                Intent::Draining => Standing::Draining,
            },
            heard_at: news.heard_at,
        }
    }

    pub async fn open(&self, guest: RunId, door: Door) -> Result<Channel> {
        let (writer, written) = tokio::io::duplex(CHUNK_BYTES);
        let request = with_bytes(json!(Opening { guest: guest.0, door }), written)?;
        let chunks = self.client()?.open(request).await.map_err(failure)?.into_inner();
        Ok(Channel { reader: Box::new(StreamReader::new(chunks.map_err(io::Error::other))), writer: Box::new(writer) })
    }

    pub async fn send_image(&self, digest: &Digest, file: &Path) -> Result<()> {
        let gone = |_| Code::InvalidRequest.because("its image has been replaced or deleted");
        let request = with_bytes(json!(digest), tokio::fs::File::open(file).await.map_err(gone)?)?;
        self.client()?.put_image(request).await.map(drop).map_err(failure)
    }
}

fn outbound(reach: &Reach) -> Outbound {
    let ranges = |ranges: &[IpNet]| {
        let range =
            |it: &IpNet| if let IpAddr::V4(start) = it.network() { Some((start, it.prefix_len())) } else { None };
        ranges.iter().filter_map(range).collect()
    };
    Outbound { allowed: ranges(&reach.ranges), refused: ranges(&NOT_PUBLIC), allows_the_rest: reach.public }
}

/// For as long as the link lives.
async fn listen(driver: Weak<Libvirt>, host: HostId, client: Option<Client>, outbound: Outbound) {
    let Some(mut client) = client else { return };
    let find =
        || driver.upgrade().and_then(|driver| Some((driver.links.lock().get(&host).cloned()?, Arc::clone(&driver))));
    loop {
        let hear = async {
            let late = |_| "it has stopped reporting".to_owned();
            let words = |status: Status| std::error::Error::source(&status).map_or(status.message().into(), causes);
            let mut reports =
                timeout(SILENT_AFTER, client.watch(outbound.clone())).await.map_err(late)?.map_err(words)?;
            while let Some(report) =
                timeout(SILENT_AFTER, reports.get_mut().message()).await.map_err(late)?.map_err(words)?
            {
                if let Some((link, driver)) = find() {
                    driver.hear(&link, report).await;
                }
            }
            Ok("it has hung up".to_owned())
        };
        let (Ok(silence) | Err(silence)) = hear.await;
        if let Some((link, driver)) = find()
            && link.news.lock().silence.replace(silence.clone()).is_none()
        {
            tracing::warn!("the host {} does not answer: {silence}", link.row().name);
            driver.changed.notify_one();
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

impl Libvirt {
    /// Its guests are known before it counts as answering.
    async fn hear(&self, link: &Link, Report { inventory, guests }: Report) {
        let now = self.clock.now();
        let have_changed = self.sightings.lock().replace(link.id, guests, now, |run| self.follow(run));
        let news = News { inventory: inventory.clone(), heard_at: Some(now), silence: None };
        let before = std::mem::replace(&mut *link.news.lock(), news);
        if have_changed || before.silence.is_some() || before.inventory != inventory {
            self.changed.notify_one();
        }
        if before.inventory != inventory {
            for gpu in inventory.gpus.iter().filter(|gpu| !before.inventory.gpus.contains(gpu)) {
                let (address, host) = (&gpu.address, link.row().name);
                gpu.quarantine
                    .iter()
                    .for_each(|why| tracing::error!("the GPU {address} of {host} is quarantined, as {why}"));
            }
            let update = host::Entity::update_everywhere().filter(host::Column::Id.eq(link.id));
            let update = update.col_expr(host::Column::Inventory, Expr::val(json!(inventory)));
            // A failure is in the log, and costs only the offer of a host that is silent at the next start.
            let _ = update.exec(self.database.write_directly()).await.map_err(Error::from);
        }
    }
}
