use std::path::PathBuf;

use anser_client::{
    Client,
    types::{FileFormat, Invoice, InvoiceQuery, NewCreditNote, PageQuery},
};
use anyhow::{Context, Result, ensure};

use super::is_operator;
use crate::cli::output::{self, Newest, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List invoices and credit notes, newest first
    List(List),
    /// Show one
    Show { number: String },
    /// Save one as a file
    Download {
        number: String,
        /// pdf or csv [default: as the file's name ends, or pdf]
        #[arg(long, value_parser = crate::cli::word::<FileFormat>)]
        format: Option<FileFormat>,
        /// The file, or - for standard output [default: NUMBER.pdf]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Show the days and the endpoints behind a line
    Trace { number: String, line: u32 },
    /// Correct an invoice with a credit note, as the operator
    Credit {
        number: String,
        /// Before tax [default: all that is left of it]
        #[arg(long)]
        amount: Option<String>,
        #[arg(long)]
        reason: String,
    },
}

#[derive(clap::Args, Default)]
pub struct List {
    #[command(flatten)]
    newest: Newest,
    /// Only this tenant's, as the operator
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only the invoices for this month, such as 2027-01, as the operator
    #[arg(long)]
    month: Option<String>,
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let any = is_operator(client).await?;
        match self {
            Self::List(List { newest, tenant, month }) => {
                ensure!(any || (tenant.is_none() && month.is_none()), "--tenant and --month are for the operator");
                let query = |PageQuery { cursor, limit }| InvoiceQuery {
                    tenant: tenant.clone(),
                    month: month.clone(),
                    cursor,
                    limit,
                };
                let invoices = newest.fetch(async |page| {
                    if any { client.all_invoices(&query(page.clone())).await } else { client.invoices(page).await }
                });
                out.list(invoices.await?, ["NUMBER", "TENANT", "MONTH", "TOTAL", "UNPAID", "DUE"], |it| {
                    let (total, due) = (format!("{} {}", it.total, it.currency), it.due_at.date_naive().to_string());
                    [it.number.clone(), it.tenant.clone(), it.month.clone(), total, it.unpaid.clone(), due]
                })
            }
            Self::Show { number } => out
                .show(&if any { client.any_invoice(&number).await? } else { client.invoice(&number).await? }, describe),
            Self::Download { number, format, output: path } => {
                let is_csv =
                    path.as_ref().and_then(|path| path.extension()).is_some_and(|it| it.eq_ignore_ascii_case("csv"));
                let format = format.unwrap_or(if is_csv { FileFormat::Csv } else { FileFormat::Pdf });
                let bytes = if any {
                    client.any_invoice_file(&number, format).await?
                } else {
                    client.invoice_file(&number, format).await?
                };
                let path = path.unwrap_or_else(|| format!("{number}.{}", output::word(format)).into());
                if path.as_os_str() == "-" {
                    return output::write(&bytes);
                }
                std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
                out.done(format!("Saved {}.", path.display()))
            }
            Self::Trace { number, line } => {
                let rows =
                    if any { client.any_trace(&number, line).await? } else { client.trace(&number, line).await? };
                out.list(rows.items, ["DAY", "ENDPOINT", "QUANTITY", "AMOUNT"], |it| {
                    [
                        it.day.to_string(),
                        it.endpoint.clone().unwrap_or_default(),
                        it.quantity.clone().unwrap_or_default(),
                        it.amount.clone(),
                    ]
                })
            }
            Self::Credit { number, amount, reason } => {
                out.show(&client.issue_credit_note(&number, &NewCreditNote { amount, reason }).await?, describe)
            }
        }
    }
}

fn describe(invoice: &Invoice) -> String {
    let Invoice { number, month, billing_name, currency, .. } = invoice;
    let mut sums = vec![
        ("Subtotal".into(), &invoice.subtotal),
        (format!("Tax at {}%", invoice.tax_percent), &invoice.tax),
        (format!("Total in {currency}"), &invoice.total),
    ];
    let title = match &invoice.corrects {
        Some(corrected) => format!("Credit note {number} to {billing_name}, for {corrected}"),
        None => {
            sums.extend([("Paid from credit".into(), &invoice.credit_applied), ("Unpaid now".into(), &invoice.unpaid)]);
            format!("Invoice {number} to {billing_name}, for {month}, due {}", invoice.due_at.date_naive())
        }
    };
    let lines = invoice
        .lines
        .iter()
        .cloned()
        .map(|it| [it.line.to_string(), it.description, it.quantity, it.unit_price, it.amount]);
    let sums =
        sums.into_iter().map(|(name, amount)| [String::new(), name, String::new(), String::new(), amount.clone()]);
    format!(
        "{title}\n\n{}",
        output::table(["LINE", "DESCRIPTION", "QUANTITY", "UNIT PRICE", "AMOUNT"], lines.chain(sums))
    )
}
