use anser_client::{
    Client,
    types::{Time, Usage, UsageLine, UsageQuery},
};
use anyhow::Result;

use super::{product, time};
use crate::cli::output::{self, Newest, Output};

#[derive(clap::Args)]
pub struct Args {
    /// A day in UTC, such as 2027-01-31, or an RFC 3339 time [default: the start of this month]
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Time>,
    /// The end, which is not included [default: the start of next month]
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Time>,
    /// Group by day, endpoint, key or label:NAME, or by several with commas between
    #[arg(long, value_name = "GROUP")]
    by: Vec<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Whose usage to show, as the operator
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

#[derive(clap::Args)]
pub struct LedgerArgs {
    #[command(flatten)]
    newest: Newest,
    /// Whose ledger to show, as the operator
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

impl Args {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let query =
            UsageQuery { from: self.from, to: self.to, group_by: Some(self.by.join(",")).filter(|it| !it.is_empty()) };
        match (&self.tenant, self.csv) {
            (Some(tenant), true) => output::write(&client.tenant_usage_csv(tenant, &query).await?),
            (Some(tenant), false) => out.show(&client.tenant_usage(tenant, &query).await?, describe),
            (None, true) => output::write(&client.usage_csv(&query).await?),
            (None, false) => out.show(&client.usage(&query).await?, describe),
        }
    }
}

fn describe(Usage { currency, from, to, items, fees, total, .. }: &Usage) -> String {
    let row = |line: &UsageLine| {
        let labels = line.labels.iter().map(|(name, value)| format!("{name}={value}"));
        let key = line.key.iter().map(|key| format!("key {key}"));
        let groups = line.day.iter().map(ToString::to_string).chain(line.endpoint.clone()).chain(key).chain(labels);
        let meter = product(&line.meter, line.gpu_type.as_ref()) + if line.preemptible { "/preemptible" } else { "" };
        [groups.collect::<Vec<_>>().join("  "), meter, line.quantity.clone(), format!("{} {currency}", line.amount)]
    };
    let sums =
        [("fees", fees), ("total", total)].into_iter().filter(|&(name, amount)| name == "total" || amount != "0.00");
    let sums = sums.map(|(name, amount)| [String::new(), name.into(), String::new(), format!("{amount} {currency}")]);
    let rows: Vec<_> = items.iter().map(row).chain(sums).collect();
    let table = match rows.iter().all(|[group, ..]| group.is_empty()) {
        true => output::table(["METER", "QUANTITY", "AMOUNT"], rows.into_iter().map(|[_, rest @ ..]| rest)),
        false => output::table(["FOR", "METER", "QUANTITY", "AMOUNT"], rows),
    };
    format!("From {} to {}\n{table}", output::time(from), output::time(to))
}

impl LedgerArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let transfers = self.newest.fetch(async |page| match &self.tenant {
            Some(tenant) => client.tenant_ledger(tenant, page).await,
            None => client.ledger(page).await,
        });
        out.list(transfers.await?, ["TIME", "KIND", "FROM", "TO", "AMOUNT", "NOTE"], |transfer| {
            let transfer = transfer.clone();
            [
                output::time(&transfer.time),
                transfer.kind,
                transfer.debit,
                transfer.credit,
                transfer.amount,
                transfer.note,
            ]
        })
    }
}
