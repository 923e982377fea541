//! The operator's hypervisors: adding, joining, closing and removing them.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anser_base::{Code, Error, HostId, Name, Result, Sha256, Time, Transaction, Unscoped};
use anser_host_protocol::{Inventory, Release, join};
use anser_tenants::Operator;
use aws_lc_rs::hmac;
use sea_orm::{ActiveModelTrait, ColumnTrait, DeriveValueType, IntoActiveModel, QueryFilter, sea_query::Expr};
use strum::{Display, EnumString};

use crate::{
    Libvirt,
    entity::host::{self, Column},
    link::{self, Link},
};

const MAX_HOSTS: usize = 1000;
const TOKEN_LIFE: Duration = Duration::from_hours(24);
const MAX_CERTIFICATE_BYTES: usize = 4096;
const MAX_DNS_NAME_BYTES: usize = 253;

/// What the operator wants of a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum Intent {
    Open,
    Cordoned,
    Draining,
}

#[derive(Debug)]
pub struct Host {
    pub id: HostId,
    pub name: Name,
    pub intent: Intent,
    /// Absent until it has joined.
    pub address: Option<String>,
    /// Why it does not answer, if so.
    pub silence: Option<String>,
    pub heard_at: Option<Time>,
    pub guests: usize,
    pub inventory: Inventory,
    pub created_at: Time,
}

impl Libvirt {
    /// Follows the table.
    pub(crate) async fn load_hosts(&self) -> Result<()> {
        let rows = host::Entity::everywhere().all(self.database.read()).await?;
        let mut links = self.links.lock();
        let known = std::mem::take(&mut *links);
        for row in rows {
            let same = known.get(&row.id).filter(|link| link.row().certificate == row.certificate);
            let link = same.map_or_else(|| Link::to(row.clone(), self), Arc::clone);
            link.set_intent(row.intent);
            links.insert(row.id, link);
        }
        self.sightings.lock().keep_those_on(|host| links.contains_key(&host));
        self.changed.notify_one();
        Ok(())
    }

    pub(crate) fn joined(&self) -> Vec<Arc<Link>> {
        self.links.lock().values().filter(|link| link.has_joined()).cloned().collect()
    }

    pub(crate) fn check_hosts(&self) -> Result<()> {
        let none = || Code::InvalidRequest.because("this server has no host for VMs");
        if self.joined().is_empty() { Err(none()) } else { Ok(()) }
    }

    /// A machine is named for its host's id, so one that is added again is another.
    pub(crate) fn link_named(&self, machine: &str) -> Result<Arc<Link>> {
        let link = machine.parse().ok().and_then(|id| self.links.lock().get(&id).cloned());
        link.ok_or_else(|| Code::InvalidRequest.because("its host has been removed"))
    }

    fn find_host(&self, name: &Name) -> Result<Arc<Link>> {
        let found = self.links.lock().values().find(|link| link.row().name == *name).cloned();
        found.ok_or_else(|| Error::not_found("host", name))
    }

    fn describe(&self, link: &Link) -> Host {
        let (host::Model { id, name, intent, address, created_at, .. }, news) = (link.row(), link.news());
        let guests = self.sightings.lock().count_on(id);
        Host {
            id,
            name,
            intent,
            address,
            silence: news.silence,
            heard_at: news.heard_at,
            guests,
            inventory: news.inventory,
            created_at,
        }
    }

    pub fn host(&self, _: &Operator, name: &Name) -> Result<Host> {
        self.find_host(name).map(|link| self.describe(&link))
    }

    pub fn hosts(&self, _: &Operator) -> Vec<Host> {
        let links: Vec<_> = self.links.lock().values().cloned().collect();
        links.iter().map(|link| self.describe(link)).collect()
    }

    async fn change_hosts(
        &self,
        by: &Operator,
        (action, name, detail): (&'static str, &Name, String),
        change: impl AsyncFnOnce(&Transaction) -> Result<()>,
    ) -> Result<()> {
        let (_alone, transaction) = (self.changing.lock().await, self.database.write().await?);
        change(&transaction).await?;
        self.tenants.audit(&transaction, by.actor(None), action, name.as_str(), detail).await?;
        transaction.commit().await?;
        self.load_hosts().await
    }

    /// Returns the token to join with, which works once, within a day.
    pub async fn add_host(&self, by: &Operator, name: Name, public_url: &str) -> Result<(Host, String)> {
        let (id, created_at, inventory) = (HostId::generate(), self.clock.now(), serde_json::json!({}));
        let row = host::Model {
            id,
            name: name.clone(),
            intent: Intent::Open,
            address: None,
            certificate: None,
            inventory,
            created_at,
        };
        let add = async |transaction: &Transaction| {
            if self.find_host(&name).is_ok() {
                return Err(Error::already_exists("host", &name));
            }
            if self.links.lock().len() >= MAX_HOSTS {
                return Err(Code::QuotaExceeded.because(format!("a server can have {MAX_HOSTS} hosts")));
            }
            Ok(row.into_active_model().insert(transaction).await.map(drop)?)
        };
        self.change_hosts(by, ("host.add", &name, String::new()), add).await?;
        let gateway = Sha256::of(&[self.credentials.certificate.as_bytes()]).into();
        let token =
            join::Token { url: public_url.into(), host: id.0, secret: self.credentials.secret_of(id.0), gateway };
        Ok((self.host(by, &name)?, token.encode().map_err(Error::internal)?))
    }

    /// Anyone can call it, so it asks the database nothing before the signature has been checked.
    pub async fn join(&self, request: join::Request, peer: Option<IpAddr>) -> Result<join::Welcome> {
        let spent = || Code::Unauthenticated.because("the token is used up, over a day old, or not this server's");
        let secret = hmac::Key::new(hmac::HMAC_SHA256, self.credentials.secret_of(request.host).as_bytes());
        hmac::verify(&secret, request.signed_text().as_bytes(), &request.signature).map_err(|_| spent())?;
        let _alone = self.changing.lock().await;
        let row = self.links.lock().get(&HostId(request.host)).map(|link| link.row());
        let row = row.filter(|row| self.clock.now() < row.created_at + TOKEN_LIFE).ok_or_else(spent)?;
        if request.certificate.len() > MAX_CERTIFICATE_BYTES {
            return Err(Code::TooLarge.because(format!("a certificate can have {MAX_CERTIFICATE_BYTES} bytes")));
        }
        let address = authority(request.address.or(peer.map(|ip| ip.to_canonical().to_string())), request.port)?;

        let update =
            host::Entity::update_everywhere().filter(Column::Id.eq(row.id)).filter(Column::Certificate.is_null());
        let update = update.col_expr(Column::Address, Expr::val(&address));
        let update = update.col_expr(Column::Certificate, Expr::val(request.certificate));
        if update.exec(self.database.write_directly()).await?.rows_affected == 0 {
            return Err(spent());
        }
        tracing::info!("the host {} has joined, at {address}", row.name);
        self.load_hosts().await?;
        Ok(join::Welcome { name: row.name.to_string(), certificate: self.credentials.certificate.clone() })
    }

    pub async fn set_intent(&self, by: &Operator, name: &Name, intent: Intent) -> Result<Host> {
        let id = self.find_host(name)?.id;
        let update =
            host::Entity::update_everywhere().filter(Column::Id.eq(id)).col_expr(Column::Intent, Expr::val(intent));
        let change = async |transaction: &Transaction| Ok(update.exec(transaction).await.map(drop)?);
        self.change_hosts(by, ("host.update", name, intent.to_string()), change).await?;
        if intent == Intent::Draining {
            self.evict_from(id);
        }
        self.host(by, name)
    }

    /// The gateway never calls it again. What ran on it is lost, and is left to the operator to end.
    pub async fn remove_host(&self, by: &Operator, name: &Name) -> Result<()> {
        let delete = host::Entity::delete_everywhere().filter(Column::Id.eq(self.find_host(name)?.id));
        let change = async |transaction: &Transaction| Ok(delete.exec(transaction).await.map(drop)?);
        self.change_hosts(by, ("host.delete", name, String::new()), change).await
    }

    /// Has a quarantined GPU reset again, and offered if that works.
    pub async fn release_gpu(&self, by: &Operator, name: &Name, gpu: String) -> Result<Host> {
        let (link, detail) = (self.find_host(name)?, format!("{gpu:.40}"));
        let quarantined = || link.news().inventory.gpus.iter().filter(|gpu| gpu.quarantine.is_some()).count();
        let before = quarantined();
        if before == 0 {
            return Err(Code::InvalidRequest.because("this host has reported no quarantined GPU"));
        }
        link.client()?.release(Release { gpu }).await.map_err(link::failure)?;
        self.change_hosts(by, ("host.release_gpu", name, detail), async |_| Ok(())).await?;
        crate::until(link::SILENT_AFTER, || quarantined() < before).await;
        self.host(by, name)
    }
}

/// As a URL has it.
fn authority(host: Option<String>, port: u16) -> Result<String> {
    let host = host.unwrap_or_default();
    let is_name = (1..=MAX_DNS_NAME_BYTES).contains(&host.len())
        && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        _ if port == 0 => Err(Code::InvalidRequest.because("a host must listen on a fixed port")),
        Ok(ip) => Ok(std::net::SocketAddr::new(ip, port).to_string()),
        Err(_) if is_name => Ok(format!("{host}:{port}")),
        Err(_) => Err(Code::InvalidRequest.because("a host's address is a name or an IP address, without a port")),
    }
}
