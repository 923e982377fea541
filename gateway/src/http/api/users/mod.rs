//! People: getting in, their own accounts, a tenant's members, and the operator's view of them.

mod entrance;
mod members;
mod operator;
mod own;

use std::str::FromStr;

use anser_base::{Error, Result};
use anser_client::types::CreatedInvitation;
use anser_tenants::{Secret, users::Invitation};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, created, render};
use crate::server::App;

pub fn routes(config: &mut ServiceConfig) {
    [entrance::routes, own::routes, members::routes, operator::routes].into_iter().for_each(|add| add(config));
}

async fn send_invitation(app: &App, (invitation, token): (Invitation, Secret)) -> Reply {
    let url = app.link("invitation", &token);
    let mailed = app.mail_invitation(&invitation, &url).await;
    created(CreatedInvitation { invitation: render::invitation(invitation), url, mailed })
}

fn id_of<T: FromStr>(kind: &str, id: &str) -> Result<T> {
    id.parse().map_err(|_| Error::not_found(kind, id))
}
