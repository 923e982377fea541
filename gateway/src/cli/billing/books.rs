//! The operator's view of all the books.

use anser_base::Money;
use anser_client::{Client, types::List};
use anyhow::{Result, ensure};

use crate::cli::output::{self, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work every balance and invoice out again from the buckets and the ledger; fails if any differs
    Verify,
    /// Show a month's revenue by tenant and meter
    Revenue {
        /// Such as 2027-01 [default: this month]
        #[arg(long)]
        month: Option<String>,
    },
    /// Issue the invoices that are due now, as the server does by itself every few minutes
    Close,
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Verify => {
                let spinner = output::spinner("Verifying")?;
                let verdicts = List { items: client.verify_billing().await?, next: None };
                drop(spinner);
                let mut lines = Vec::new();
                for verdict in &verdicts.items {
                    lines.extend(
                        verdict
                            .differences
                            .iter()
                            .map(|it| format!("{}: {it}\n", verdict.tenant.as_deref().unwrap_or("numbering"))),
                    );
                }
                let tenants = verdicts.items.iter().filter(|it| it.tenant.is_some()).count();
                let invoices: u64 = verdicts.items.iter().map(|it| it.invoices).sum();
                out.show(&verdicts, |_| {
                    format!("{}Tenants: {tenants}. Invoices: {invoices}. Differences: {}.", lines.concat(), lines.len())
                })?;
                ensure!(lines.is_empty(), "the books differ from the buckets or the ledger");
                Ok(())
            }
            Self::Revenue { month } => {
                let revenue = List { items: client.revenue(month.as_deref()).await?, next: None };
                let total: Money = revenue.items.iter().map(|it| it.amount.parse::<Money>()).sum::<Result<_, _>>()?;
                let rows = revenue.items.iter().cloned().map(|it| [it.tenant, it.item, it.quantity, it.amount]);
                let rows = rows.chain([["total".into(), String::new(), String::new(), total.to_string()]]);
                out.show(&revenue, |_| output::table(["TENANT", "ITEM", "QUANTITY", "AMOUNT"], rows))
            }
            Self::Close => {
                out.show(&client.close_months().await?, |it| format!("Invoices issued: {}.", it.invoices_issued))
            }
        }
    }
}
