//! The commands about money. Where a tenant and the operator both have one, the key decides which is meant.

pub mod account;
pub mod alerts;
pub mod books;
pub mod estimate;
pub mod invoices;
pub mod payments;
pub mod plans;
pub mod usage;

use anser_client::{
    Client,
    types::{Identity, Time},
};
use anyhow::Result;
use chrono::{NaiveDate, NaiveTime};

async fn is_operator(client: &Client) -> Result<bool> {
    Ok(matches!(client.whoami().await?, Identity::Operator))
}

pub fn time(text: &str) -> Result<Time, &'static str> {
    let day = || text.parse::<NaiveDate>().map(|day| day.and_time(NaiveTime::MIN).and_utc());
    text.parse().or_else(|_| day()).map_err(|_| "write a day as 2027-01-31, or a time as 2027-01-31T12:00:00Z")
}

/// For a flag whose value can be `none`.
pub fn or_none(text: String) -> Option<String> {
    Some(text).filter(|text| !text.eq_ignore_ascii_case("none"))
}

/// Reads `METER=VALUE` or `gpu_hours:TYPE=VALUE`.
fn for_meter(text: &str) -> Result<ForMeter, &'static str> {
    let (product, value) =
        text.split_once('=').ok_or("write METER=VALUE, such as requests=0.01 or gpu_hours:h100=2.50")?;
    let product = product.trim().to_ascii_lowercase();
    let (meter, gpu_type) =
        product.split_once(':').map_or((&product[..], None), |(meter, kind)| (meter, Some(kind.into())));
    Ok(ForMeter { meter: meter.into(), gpu_type, value: value.trim().into() })
}

#[derive(Clone)]
struct ForMeter {
    meter: String,
    gpu_type: Option<String>,
    value: String,
}

fn product(meter: &str, gpu_type: Option<&String>) -> String {
    gpu_type.map_or_else(|| meter.into(), |kind| format!("{meter}:{kind}"))
}
