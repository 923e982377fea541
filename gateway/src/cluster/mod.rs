//! Being one of many gateways.
//!
//! Each serves inference by itself. One leads: it runs the reconciler, the invoicing and the workers that are paid
//! for by time, and answers every management call, so all that those keep in memory is in one place.
//!
//! ```text
//! PostgreSQL   who leads, and all that must not be lost      election
//! Redis        changes, rates, credit and counts, at once    news
//! mutual TLS   calls that are the leader's to answer         peers
//! ```

pub mod election;
mod news;
mod peers;
mod pulse;

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anser_base::{Code, Database, Error, GatewayId, Keyring, TenantId, roster::Gateway};
use anser_bus::Bus;
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    sync::{Notify, broadcast, watch},
};
use tokio_rustls::client::TlsStream;
use tokio_util::task::{AbortOnDropHandle, TaskTracker, task_tracker::TaskTrackerToken};

pub use self::{
    news::{bus, catch_up, exchange, spread_changes},
    peers::{Peers, RELAY_HEADER, RELAY_PATH},
};

/// How long a call waits for there to be a leader.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// Enough for several heartbeats.
const WATCH_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Leader {
    /// There is none, or it is not ready.
    Awaited,
    Here,
    At(SocketAddr),
}

pub struct Cluster {
    database: Database,
    pub me: Gateway,
    leader: watch::Sender<Leader>,
    /// Absent for a server that is alone.
    others: Option<Others>,
    /// The management calls that are being answered here.
    calls: TaskTracker,
    /// They show that it is alive until it takes part in the election, as a start can take long.
    first_beats: Mutex<Option<AbortOnDropHandle<()>>>,
    is_leaving: AtomicBool,
}

struct Others {
    id: GatewayId,
    bus: Bus,
    peers: Arc<Peers>,
    /// The gateways that have shown life lately, this one among them.
    live: Mutex<Vec<GatewayId>>,
    /// Tenants that have changed, and that this gateway has yet to follow.
    pending: tokio::sync::Mutex<BTreeSet<TenantId>>,
    /// Brings the next round of the election forward.
    poll: Notify,
    /// The numbers of the changes that a gateway has said it has.
    receipts: broadcast::Sender<u64>,
}

/// Where a management call is answered.
pub enum Venue {
    /// The lead is not given up while this is held, within reason.
    Here(TaskTrackerToken),
    Leader(Box<TlsStream<TcpStream>>),
}

impl Cluster {
    /// `company` is the URL of Redis, and where the other gateways are to reach this one.
    pub async fn join(
        database: Database,
        keyring: &Keyring,
        id: GatewayId,
        company: Option<(&str, SocketAddr)>,
    ) -> Result<Self> {
        let (now, leader) = (anser_base::Clock::System.now(), watch::Sender::new(Leader::Awaited));
        let me = Gateway {
            id,
            name: rustix::system::uname().nodename().to_string_lossy().into(),
            address: company.map(|(_, address)| address.to_string()),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: now,
            seen_at: now,
        };
        let others = |(url, address)| {
            database.follow();
            let (bus, peers) = (bus(url, keyring)?, Peers::new(keyring, leader.subscribe(), address)?.into());
            let (live, pending, poll) = Default::default();
            anyhow::Ok(Others { id, bus, peers, live, pending, poll, receipts: broadcast::Sender::new(1024) })
        };
        let others = company.map(others).transpose()?;
        let is_rival = |other: &Gateway| other.id == id || company.is_none() || other.address.is_none();
        match first_alive(&database, is_rival).await? {
            Some(twin) if twin.id == id => {
                bail!("a server on {} has a copy of this data folder; give each its own", twin.name)
            }
            Some(rival) => {
                bail!("a server on {} is using this database; to run several, give every one redis_url", rival.name)
            }
            None => {}
        }
        let mut first_beats = None;
        if database.is_postgres() {
            database.report(me.clone()).await?;
            first_beats = Some(AbortOnDropHandle::new(tokio::spawn(beat(database.clone(), me.clone()))));
            // Against a rival that was only frozen.
            while company.is_none() && !database.seize_lead(database.lead().await?, id).await? {}
        }
        let (calls, first_beats) = (TaskTracker::new(), first_beats.into());
        let cluster = Self { database, me, leader, others, calls, first_beats, is_leaving: false.into() };
        Ok(cluster)
    }

    /// SQLite's one server has the data folder's lock to show for itself.
    pub async fn report(&self) -> anser_base::Result<()> {
        if self.database.is_postgres() { self.database.report(self.as_of_now()).await } else { Ok(()) }
    }

    /// If it still leads, the next gateway to look takes over at once.
    pub async fn leave(&self) -> anser_base::Result<()> {
        if self.database.is_postgres() { self.database.strike_off(self.me.id).await } else { Ok(()) }
    }

    pub async fn gateways(&self) -> anser_base::Result<Vec<Gateway>> {
        if self.database.is_postgres() { self.database.gateways().await } else { Ok(vec![self.as_of_now()]) }
    }

    fn as_of_now(&self) -> Gateway {
        Gateway { seen_at: anser_base::Clock::System.now(), ..self.me.clone() }
    }

    pub fn peers(&self) -> Option<&Arc<Peers>> {
        self.others.as_ref().map(|others| &others.peers)
    }

    pub fn is_redis_up(&self) -> Option<bool> {
        self.others.as_ref().map(|others| others.bus.is_up())
    }

    pub fn is_leading(&self) -> bool {
        *self.leader.borrow() == Leader::Here
    }

    pub fn is_following(&self) -> bool {
        matches!(*self.leader.borrow(), Leader::At(_))
    }

    /// From now on it does not seek the lead, and its health check fails.
    pub fn begin_leaving(&self) {
        self.is_leaving.store(true, Relaxed);
        self.others.iter().for_each(|others| others.poll.notify_one());
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving.load(Relaxed)
    }

    /// Waits until this gateway leads, or has reached one that does.
    pub async fn venue(&self) -> anser_base::Result<Venue> {
        let mut leader = self.leader.subscribe();
        let find = async {
            loop {
                let (token, current) = (self.calls.token(), *leader.borrow_and_update());
                match (current, self.peers()) {
                    (Leader::Here, _) => return Venue::Here(token),
                    (Leader::Awaited, _) | (_, None) => drop(token),
                    (Leader::At(address), Some(peers)) => {
                        drop(token);
                        tokio::select! {
                            reached = peers.connect(address) => if let Ok(it) = reached { return Venue::Leader(it.into()) },
                            _ = leader.changed() => continue,
                        }
                    }
                }
                let _ = tokio::time::timeout(RETRY_INTERVAL, leader.changed()).await;
            }
        };
        tokio::time::timeout(PATIENCE, find).await.map_err(|_| no_leader())
    }

    pub fn leader_lost(&self) -> impl Future<Output = ()> + use<> {
        lost(self.leader.subscribe())
    }
}

async fn beat(database: Database, me: Gateway) {
    loop {
        tokio::time::sleep(election::HEARTBEAT).await;
        let _ = database.report(Gateway { seen_at: anser_base::Clock::System.now(), ..me.clone() }).await;
    }
}

/// Returns some time after the lead has passed on. By then a leader that gave it up has answered what it had.
async fn lost(mut leader: watch::Receiver<Leader>) {
    let _ = leader.changed().await;
    tokio::time::sleep(WATCH_TIME).await;
}

fn no_leader() -> Error {
    Code::Unavailable.because("no gateway leads just now").retry_after(Duration::from_secs(1))
}

/// One of the gateways that are `of_interest`, if its row changes within a few heartbeats.
pub async fn first_alive(database: &Database, of_interest: impl Fn(&Gateway) -> bool) -> Result<Option<Gateway>> {
    let before: Vec<_> = database.gateways().await?.into_iter().filter(&of_interest).collect();
    if before.is_empty() {
        return Ok(None);
    }
    tokio::time::sleep(WATCH_TIME).await;
    Ok(database.gateways().await?.into_iter().find(|it| of_interest(it) && !before.contains(it)))
}

/// Also returns the address to give the others.
pub fn listen_for_peers(asked: Option<SocketAddr>, http: IpAddr) -> Result<(TcpListener, SocketAddr)> {
    let address = asked.unwrap_or((http, 0).into());
    let listener =
        crate::port::listen(address).with_context(|| format!("cannot listen for other gateways on {address}"))?;
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        let usable = if_addrs::get_if_addrs()?.into_iter().filter(|it| !it.is_loopback() && !it.is_link_local());
        let first = usable.map(|it| it.ip()).filter(|ip| ip.is_ipv4() || address.is_ipv6()).min_by_key(IpAddr::is_ipv6);
        address.set_ip(first.context("this machine has no address for other gateways to use; set peer_listen")?);
    }
    Ok((listener, address))
}
