//! The gateways, and the keys that they share.

use std::time::Duration;

use actix_web::{
    get, post,
    web::{Data, Query},
};
use anser_client::types::{Gateway, KeyringRotation, List, NewKeyringRotation, PageQuery};
use anser_tenants::Rotation;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, list, ok, page};
use crate::{
    cluster,
    http::{auth::AsOperator, body::Json},
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_gateways).service(rotate_keyring);
}

/// List the gateways. One that has been silent for 30 seconds is struck off.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Gateway>)))]
#[get("/operator/gateways")]
async fn list_gateways(_: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    let gateways = app.cluster.gateways().await?.into_iter().map(|it| Gateway {
        // Only the leader answers this.
        is_leader: it.id == app.cluster.me.id,
        id: it.id.to_string(),
        name: it.name,
        address: it.address,
        version: it.version,
        started_at: it.started_at,
        seen_at: it.seen_at,
    });
    list(page(query.0).of(gateways.collect(), |it| &it.id)?, |it| it)
}

/// Sign and encrypt with new keys from now on, and encrypt the stored secrets again.
#[utoipa::path(request_body = NewKeyringRotation, responses((status = 200, body = KeyringRotation)))]
#[post("/operator/keyring/rotate")]
async fn rotate_keyring(by: AsOperator, app: Data<App>, body: Json<NewKeyringRotation>) -> Reply {
    let Rotation { generation, old_tokens_end_at } =
        app.tenants.rotate_keys(&by, body.0.grace_seconds.map(Duration::from_secs)).await?;
    // The others must have the key before they meet anything that is sealed with it.
    cluster::spread_changes(&app, None).await;
    app.billing.reseal().await?;
    app.provisioner.reseal().await?;
    ok(KeyringRotation { generation, old_tokens_end_at })
}
