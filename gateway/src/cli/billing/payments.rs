use anser_client::{
    Client,
    types::{NewCheckout, NewPayment, PaymentRecord, Refund},
};
use anyhow::Result;

use crate::cli::output::{self, Newest, Output};

const HEAD: [&str; 8] = ["ID", "TIME", "PURPOSE", "STATE", "AMOUNT", "REFUNDED", "DISPUTED", "NOTE"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the payments, newest first
    List(List),
    /// Print a link at which to add credit by card. That card is saved
    TopUp { amount: String },
    /// Print a link at which to save a card, for invoices and automatic top-ups
    SaveCard,
    /// Record money that a tenant has paid another way, as the operator
    Record {
        tenant: String,
        amount: String,
        #[arg(long)]
        note: Option<String>,
    },
    /// Give a payment back, as the operator
    Refund {
        tenant: String,
        id: String,
        /// How much of it is to have been refunded, with any earlier refunds [default: all]
        #[arg(long, value_name = "AMOUNT")]
        total: Option<String>,
    },
}

#[derive(clap::Args, Default)]
pub struct List {
    #[command(flatten)]
    newest: Newest,
    /// Whose, as the operator
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let checkout = async |amount| {
            out.show(&client.begin_checkout(&NewCheckout { amount, return_url: None }).await?, |it| it.url.clone())
        };
        let show = |payment: PaymentRecord| out.show(&payment, |it| output::table(HEAD, [row(it)]));
        match self {
            Self::List(List { newest, tenant }) => {
                let payments = newest.fetch(async |page| match &tenant {
                    Some(tenant) => client.tenant_payments(tenant, page).await,
                    None => client.payments(page).await,
                });
                out.list(payments.await?, HEAD, row)
            }
            Self::TopUp { amount } => checkout(Some(amount)).await,
            Self::SaveCard => checkout(None).await,
            Self::Record { tenant, amount, note } => {
                show(client.record_payment(&tenant, &NewPayment { amount, note }).await?)
            }
            Self::Refund { tenant, id, total } => show(client.refund(&tenant, &id, &Refund { total }).await?),
        }
    }
}

fn row(payment: &PaymentRecord) -> [String; 8] {
    let it = payment.clone();
    let is_pending = it.refund_pending.contains(|digit| ('1'..='9').contains(&digit));
    let refunded = if is_pending { format!("{}, and {} pending", it.refunded, it.refund_pending) } else { it.refunded };
    [it.id, output::time(&it.created_at), it.purpose, it.state, it.amount, refunded, it.disputed, it.note]
}
