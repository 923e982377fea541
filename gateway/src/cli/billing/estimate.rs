use anser_base::Money;
use anser_client::{
    Client,
    types::{Consumption, Load, Rate},
};
use anyhow::{Context, Result, ensure};

use super::{ForMeter, for_meter, is_operator};
use crate::cli::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// A rate on every day: 5 for all of it, or 50@2h for a part. Give it once for each
    #[arg(long, value_name = "RATE[@TIME]", value_parser = rate)]
    qps: Vec<Rate>,
    /// A quantity in the month, such as tokens=20000000 or gpu_hours:h100=720
    #[arg(long, value_name = "METER=QUANTITY", value_parser = for_meter)]
    usage: Vec<ForMeter>,
    /// With no load, the month whose usage to price, such as 2027-01 [default: last month]
    #[arg(long, conflicts_with_all = ["qps", "usage"])]
    month: Option<String>,
    /// Whose month, as the operator
    #[arg(long, value_name = "NAME", conflicts_with_all = ["qps", "usage"])]
    tenant: Option<String>,
}

impl Args {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let used = |ForMeter { meter, gpu_type, value }| Consumption { meter, gpu_type, quantity: value };
        let load = Load {
            qps: self.qps,
            usage: self.usage.into_iter().map(used).collect(),
            month: self.month,
            tenant: self.tenant,
        };
        let mut estimates = if is_operator(client).await? {
            client.estimate_for_all_plans(&load).await?
        } else {
            client.estimate(&load).await?
        };
        estimates.sort_by_key(|estimate| estimate.total.parse::<Money>().ok());
        out.list(estimates, ["PLAN", "MONTH", "BEFORE TAX", "OF WHICH"], |it| {
            let lines: Vec<_> =
                it.lines.iter().map(|line| format!("{} for {} {}", line.amount, line.quantity, line.item)).collect();
            [it.plan.clone(), it.month.clone(), format!("{} {}", it.total, it.currency), lines.join("\n")]
        })
    }
}

fn rate(text: &str) -> Result<Rate> {
    let (qps, time) = text.split_once('@').map_or((text, None), |(qps, time)| (qps, Some(time)));
    let seconds = time.map(humantime::parse_duration).transpose()?.map(|time| time.as_secs());
    ensure!(
        seconds.is_none_or(|seconds| seconds % 60 == 0 && (60..=86_400).contains(&seconds)),
        "the time must be whole minutes, up to a day"
    );
    let qps =
        qps.trim().parse().ok().filter(|qps: &f64| qps.is_finite()).context("write a rate such as 5, 0.5 or 50@2h")?;
    Ok(Rate { qps, minutes_per_day: seconds.map(|seconds| (seconds / 60) as u32) })
}
