use anser_client::{
    Client,
    types::{Account, AccountUpdate, AutoTopUp, NewKeyCap},
};
use anyhow::Result;

use super::or_none;
use crate::cli::output::{self, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the plan, balance, standing, caps and card
    Show,
    /// Change the cap, what invoices say, or the automatic top-up
    Update {
        /// The most that a month may cost, or none
        #[arg(long, value_name = "AMOUNT")]
        cap: Option<String>,
        #[command(flatten)]
        addressee: Addressee,
        /// Charge the saved card this much whenever the balance is under --below, or none
        #[arg(long, value_name = "AMOUNT")]
        auto_top_up: Option<String>,
        #[arg(long, value_name = "AMOUNT", requires = "auto_top_up")]
        below: Option<String>,
    },
    /// List the keys that have a monthly cap
    KeyCaps,
    /// Cap what a key can spend in a month
    CapKey {
        key: String,
        /// An amount, or none
        cap: String,
    },
    /// Forget the saved card
    RemoveCard,
}

#[derive(clap::Args)]
pub struct Addressee {
    /// The name on invoices
    #[arg(long, value_name = "TEXT")]
    pub billing_name: Option<String>,
    /// A line of the address on invoices; give it once for each
    #[arg(long, value_name = "LINE")]
    address: Vec<String>,
    #[arg(long, value_name = "TEXT")]
    pub tax_id: Option<String>,
}

impl Addressee {
    pub fn address(&self) -> Option<String> {
        (!self.address.is_empty()).then(|| self.address.join("\n"))
    }
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let describe = |account: &Account| output::fields(fields(account));
        match self {
            Self::Show => out.show(&client.account().await?, describe),
            Self::Update { cap, addressee, auto_top_up, below } => {
                let auto_top_up = match (auto_top_up.map(or_none), below) {
                    (Some(Some(amount)), Some(below)) => Some(Some(AutoTopUp { below, amount })),
                    (Some(Some(_)), None) => anyhow::bail!("--auto-top-up needs --below"),
                    (off, _) => off.map(|_| None),
                };
                let (address, Addressee { billing_name, tax_id, .. }) = (addressee.address(), addressee);
                let update = AccountUpdate { cap: cap.map(or_none), billing_name, address, tax_id, auto_top_up };
                out.show(&client.update_account(&update).await?, describe)
            }
            Self::KeyCaps => out.list(client.key_caps().await?, ["KEY", "CAP", "SPENT"], |it| {
                [it.key.clone(), it.cap.clone(), it.spent.clone()]
            }),
            Self::CapKey { key, cap } => match or_none(cap) {
                Some(cap) => out.show(&client.set_key_cap(&key, &NewKeyCap { cap }).await?, |it| {
                    format!("The key {key} can spend {} a month, and has spent {}.", it.cap, it.spent)
                }),
                None => {
                    client.remove_key_cap(&key).await?;
                    out.done(format!("The key {key} has no cap."))
                }
            },
            Self::RemoveCard => {
                client.remove_card().await?;
                out.done("Removed the card.".into())
            }
        }
    }
}

/// What is empty is left out.
pub fn fields(account: &Account) -> impl Iterator<Item = (&'static str, String)> {
    let promotions =
        account.promotions.iter().map(|it| format!("{} until {}", it.remaining, output::time(&it.expires_at)));
    let all = [
        ("Plan", Some(format!("{}, {}", account.plan, output::word(account.payment)))),
        ("Balance", Some(format!("{} {}", account.balance, account.currency))),
        ("Of which expires", Some(promotions.collect::<Vec<_>>().join("\n"))),
        ("This month", Some(account.spent.clone())),
        ("Cap", account.cap.clone()),
        ("Operator's cap", account.operator_cap.clone()),
        ("Standing", Some(output::word(account.standing).replace('_', " "))),
        ("Owed", Some(account.owed.clone())),
        ("Card", account.card.as_ref().map(|card| format!("{} ending in {}", card.brand, card.last_digits))),
        ("Automatic top-up", account.auto_top_up.as_ref().map(|it| format!("{} when under {}", it.amount, it.below))),
        ("Invoices to", Some(format!("{}\n{}", account.billing_name, account.address).trim().into())),
        ("Tax id", Some(account.tax_id.clone())),
        ("Tax", Some(format!("{}%", account.tax_percent))),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
}
