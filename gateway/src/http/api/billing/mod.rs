//! Everything about money. Each file has a tenant's routes and then the operator's.

mod account;
mod invoices;
mod payments;
mod plans;
mod usage;

use actix_web::{HttpResponse, http::header::CONTENT_DISPOSITION, web::ReqData};
use anser_base::{Error, Result};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, idempotency::Reference};

const CSV: &str = "text/csv; charset=utf-8";

pub fn routes(config: &mut ServiceConfig) {
    [usage::routes, account::routes, invoices::routes, payments::routes, plans::routes]
        .into_iter()
        .for_each(|add| add(config));
}

pub fn parsed<T: std::str::FromStr<Err = Error>>(text: Option<String>) -> Result<Option<T>> {
    text.map(|text| text.parse()).transpose()
}

fn reference(call: Option<ReqData<Reference>>) -> Option<String> {
    call.map(|call| call.into_inner().0)
}

/// `name` is our own.
fn download(name: &str, media_type: &str, body: Vec<u8>) -> Reply {
    let disposition = (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""));
    Ok(HttpResponse::Ok().content_type(media_type).insert_header(disposition).body(body))
}
