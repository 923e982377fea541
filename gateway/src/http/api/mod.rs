//! The management API, under `/api/v1`.

mod access;
mod billing;
mod endpoints;
mod export;
mod gate;
mod idempotency;
mod indexes;
mod installation;
mod models;
mod multipart;
mod operator;
mod tuning;
mod users;
mod workloads;

use std::collections::BTreeMap;

use actix_web::{
    HttpResponse,
    web::{PathConfig, QueryConfig},
};
use anser_base::{Code, Name, Page, PageRequest};
use anser_client::types::{List, PageQuery};
pub use gate::{gate, is_entrance};
use serde::Serialize;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{error::Problem, render};

type Reply = Result<HttpResponse, Problem>;

pub fn routes(config: &mut ServiceConfig) {
    let invalid = |what: &str, error: &dyn std::fmt::Display| {
        Problem(Code::InvalidRequest.because(format!("{what}: {error:.500}", error = error.to_string())))
    };
    config.app_data(
        QueryConfig::default().error_handler(move |error, _| invalid("the query is not valid", &error).into()),
    );
    config
        .app_data(PathConfig::default().error_handler(move |error, _| invalid("the path is not valid", &error).into()));
    config.service(super::openapi::get_openapi);
    access::routes(config);
    billing::routes(config);
    endpoints::routes(config);
    export::routes(config);
    indexes::routes(config);
    installation::routes(config);
    models::routes(config);
    operator::routes(config);
    tuning::routes(config);
    users::routes(config);
    workloads::routes(config);
}

/// Refuses a body that asks for something, such as a version, which the call would ignore.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NoFields {}

fn thousandths(name: &str, amount: Option<f64>) -> anser_base::Result<Option<u32>> {
    match amount.map(|amount| amount * 1000.0) {
        Some(millis) if !(0.0..=1e9).contains(&millis) || (millis - millis.round()).abs() > 1e-6 => {
            Err(Code::InvalidRequest.because(format!("{name} must be from 0 to 1000000, in steps of 0.001")))
        }
        millis => Ok(millis.map(|millis| millis.round() as u32)),
    }
}

fn labels(given: BTreeMap<String, String>) -> anser_base::Result<Vec<(Name, String)>> {
    given.into_iter().map(|(name, value)| Ok((name.try_into()?, value))).collect()
}

fn page(PageQuery { cursor, limit }: PageQuery) -> PageRequest {
    PageRequest { cursor, limit }
}

fn ok(body: impl Serialize) -> Reply {
    Ok(HttpResponse::Ok().json(body))
}

fn created(body: impl Serialize) -> Reply {
    Ok(HttpResponse::Created().json(body))
}

fn deleted() -> Reply {
    Ok(HttpResponse::NoContent().finish())
}

fn list<T, U: Serialize>(page: Page<T>, render: impl FnMut(T) -> U) -> Reply {
    let Page { items, next } = page.map(render);
    ok(List { items, next })
}
