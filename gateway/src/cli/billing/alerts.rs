use anser_client::{
    Client,
    types::{Alerts, AlertsUpdate},
};
use anyhow::{Context, Result};

use super::or_none;
use crate::cli::output::{self, Newest, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show when alerts are sent, and where
    Show,
    /// Change that. Each option replaces its setting, and the value none clears it
    Update {
        /// When a month's charges pass these amounts
        #[arg(long, value_name = "AMOUNT", num_args = 1..)]
        spend: Vec<String>,
        /// When they pass these shares of the cap
        #[arg(long, value_name = "PERCENT", num_args = 1.., value_delimiter = ',')]
        cap_percent: Vec<String>,
        /// When the balance falls under this
        #[arg(long, value_name = "AMOUNT")]
        low_balance: Option<String>,
        /// Where to post them. Its secret is printed this once
        #[arg(long, value_name = "URL")]
        webhook: Option<String>,
        /// Replace the webhook's secret
        #[arg(long)]
        new_secret: bool,
        #[arg(long, value_name = "ADDRESS", num_args = 1.., value_delimiter = ',')]
        email: Vec<String>,
    },
    /// Send a test alert
    Test,
    /// Show what became of the alerts, newest first
    Deliveries(Newest),
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Show => out.show(&client.alerts().await?, describe),
            Self::Update { spend, cap_percent, low_balance, webhook, new_secret, email } => {
                let given = |list: Vec<String>| {
                    (!list.is_empty()).then(|| list.into_iter().filter_map(or_none).collect::<Vec<_>>())
                };
                let percents = |list: Vec<String>| {
                    list.iter().map(|it| it.trim_end_matches('%').parse()).collect::<Result<_, _>>()
                };
                let update = AlertsUpdate {
                    spend: given(spend),
                    cap_percent: given(cap_percent)
                        .map(percents)
                        .transpose()
                        .context("--cap-percent takes whole numbers")?,
                    low_balance: low_balance.map(or_none),
                    webhook_url: webhook.map(or_none),
                    emails: given(email),
                    new_secret,
                };
                out.show(&client.update_alerts(&update).await?, describe)
            }
            Self::Test => {
                client.send_test_alert().await?;
                out.done("A test alert is on its way; `anser alerts deliveries` shows whether it arrives.".into())
            }
            Self::Deliveries(newest) => {
                let deliveries = newest.fetch(async |page| client.deliveries(page).await).await?;
                out.list(deliveries, ["TIME", "EVENT", "TO", "STATE", "ATTEMPTS", "LAST ERROR"], |it| {
                    let (to, error) = (
                        it.email.clone().unwrap_or_else(|| "webhook".into()),
                        it.last_error.clone().unwrap_or_default(),
                    );
                    [
                        output::time(&it.created_at),
                        it.event.clone(),
                        to,
                        output::word(it.state),
                        it.attempts.to_string(),
                        error,
                    ]
                })
            }
        }
    }
}

fn describe(alerts: &Alerts) -> String {
    let listed = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
    let fields = [
        ("Spending", listed(alerts.spend.clone())),
        (
            "Share of the cap",
            listed(alerts.cap_percent.iter().chain(&[100]).map(|percent| format!("{percent}%")).collect()),
        ),
        ("Low balance", listed(alerts.low_balance.iter().cloned().collect())),
        ("Email", listed(alerts.emails.clone())),
        ("Webhook", listed(alerts.webhook_url.iter().cloned().collect())),
    ];
    output::fields(fields.into_iter().chain(alerts.webhook_secret.clone().map(|secret| ("Secret", secret))))
}
