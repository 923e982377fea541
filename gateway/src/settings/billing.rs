use std::{sync::Arc, time::Duration};

use anser_base::Currency;
use anser_billing::{Courier, processor::Processor};
use anser_courier::{Mailer, Post};
use anser_outbound::{IpNet, Outbound, Policy};
use anser_stripe::Stripe;
use anyhow::{Context, Result, bail, ensure};

const MAX_ISSUER_BYTES: usize = 1000;

#[derive(Debug, Clone, clap::Args)]
pub struct BillingSettings {
    /// The ISO 4217 code of the books, fixed at the first start
    #[arg(long, env = "ANSER_CURRENCY", value_name = "CODE", default_value = "USD")]
    currency: Currency,

    /// Who invoices are from: name, address and tax id, in up to ten lines
    #[arg(long, env = "ANSER_INVOICE_ISSUER", value_name = "TEXT", default_value = "Anser", value_parser = issuer)]
    invoice_issuer: String,

    /// How long after its end a month is closed and invoiced
    #[arg(long, env = "ANSER_CLOSE_AFTER", value_name = "TIME", default_value = "6h", value_parser = up_to_a_year)]
    close_after: Duration,

    /// How long after its issue an invoice is due
    #[arg(long, env = "ANSER_DUE_AFTER", value_name = "TIME", default_value = "30d", value_parser = up_to_a_year)]
    due_after: Duration,

    /// How long after that a tenant that has not paid is suspended, or never
    #[arg(long, env = "ANSER_SUSPEND_AFTER", value_name = "TIME", default_value = "14d", value_parser = grace)]
    suspend_after: Grace,

    /// Stripe's secret key. Without it, the operator records payments
    #[arg(
        long,
        env = "ANSER_STRIPE_SECRET_KEY",
        value_name = "KEY",
        hide_env_values = true,
        hide_default_value = true
    )]
    stripe_secret_key: Option<String>,

    /// The signing secret of the Stripe webhook that points to /api/v1/stripe/webhook
    #[arg(
        long,
        env = "ANSER_STRIPE_WEBHOOK_SECRET",
        value_name = "SECRET",
        hide_env_values = true,
        hide_default_value = true
    )]
    stripe_webhook_secret: Option<String>,

    /// Where Stripe's API is, for tests
    #[arg(long, env = "ANSER_STRIPE_URL", value_name = "URL", hide = true)]
    stripe_url: Option<String>,

    /// The mail server for alerts, invitations and password resets, such as smtps://USER:PASSWORD@HOST
    #[arg(long, env = "ANSER_SMTP_URL", value_name = "URL", hide_env_values = true, hide_default_value = true)]
    smtp_url: Option<String>,

    /// Who mail is from, such as "Billing <billing@example.com>"
    #[arg(long, env = "ANSER_SMTP_FROM", value_name = "ADDRESS")]
    smtp_from: Option<String>,

    /// Private ranges that tenants' webhooks, images and workloads may reach, such as 10.20.0.0/16, with commas between
    #[arg(long, env = "ANSER_OUTBOUND_ALLOW", value_name = "RANGE", value_delimiter = ',', value_parser = range)]
    outbound_allow: Vec<IpNet>,
}

#[derive(Debug, Clone, Copy)]
struct Grace(Option<Duration>);

impl BillingSettings {
    pub fn rules(&self) -> anser_billing::Settings {
        let Self { currency, close_after, due_after, suspend_after: Grace(suspend_after), .. } = *self;
        anser_billing::Settings { currency, issuer: self.invoice_issuer.clone(), close_after, due_after, suspend_after }
    }

    pub fn processor(&self) -> Result<Option<Arc<dyn Processor>>> {
        // An empty secret would let anyone sign.
        match [&self.stripe_secret_key, &self.stripe_webhook_secret]
            .map(|it| it.as_deref().map(str::trim).filter(|it| !it.is_empty()))
        {
            [None, None] => Ok(None),
            [Some(key), Some(secret)] => {
                Ok(Some(Arc::new(Stripe::new(key, secret.into(), self.stripe_url.as_deref(), self.currency)?)))
            }
            _ => bail!("stripe_secret_key and stripe_webhook_secret go together"),
        }
    }

    /// The services that it calls, each with its address.
    pub fn services(&self) -> Vec<(&'static str, &str)> {
        let stripe =
            self.stripe_secret_key.as_ref().map(|_| self.stripe_url.as_deref().unwrap_or("https://api.stripe.com"));
        [("stripe", stripe), ("mail", self.smtp_url.as_deref())]
            .into_iter()
            .filter_map(|(name, url)| Some((name, url?)))
            .collect()
    }

    pub fn outbound_policy(&self) -> Policy {
        Policy { allowed: self.outbound_allow.clone() }
    }

    pub fn courier(&self) -> Result<Arc<dyn Courier>> {
        let mailer = match (&self.smtp_url, &self.smtp_from) {
            (None, None) => None,
            (Some(url), Some(from)) => Some(Mailer::new(url, from)?),
            _ => bail!("smtp_url and smtp_from go together"),
        };
        Ok(Arc::new(Post { outbound: Outbound::new(self.outbound_policy()), mailer }))
    }
}

fn issuer(text: &str) -> Result<String> {
    let lines: Vec<_> = text.trim().lines().map(str::trim).collect();
    let is_plain = !lines.concat().contains(char::is_control);
    ensure!(
        is_plain && lines.len() <= 10 && text.len() <= MAX_ISSUER_BYTES,
        "it can have ten lines of text, and {MAX_ISSUER_BYTES} bytes"
    );
    Ok(lines.join("\n"))
}

fn up_to_a_year(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= Duration::from_hours(366 * 24), "it can be up to a year");
    Ok(time)
}

fn grace(text: &str) -> Result<Grace> {
    (!text.eq_ignore_ascii_case("never")).then(|| up_to_a_year(text)).transpose().map(Grace)
}

pub fn range(text: &str) -> Result<IpNet> {
    let one = || text.trim().parse::<std::net::IpAddr>().map(IpNet::from);
    text.trim().parse().or_else(|_| one()).context("write an address, or a range such as 10.20.0.0/16")
}
