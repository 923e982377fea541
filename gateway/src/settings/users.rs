use std::time::Duration;

use anser_base::Name;
use anser_billing::PREPAID_PLAN;
use anser_oidc::Provider;
use anser_outbound::IpNet;
use anser_tenants::users::{Rules, SignUp};
use anyhow::{Context, Result, bail, ensure};
use clap::builder::BoolishValueParser;

#[derive(Debug, Clone, clap::Args)]
pub struct UserSettings {
    /// Who can make an account: closed (those whom the operator invites), invitation (tenants' guests too) or open
    #[arg(long, env = "ANSER_SIGN_UP", value_name = "WHO", default_value = "invitation", value_parser = policy)]
    sign_up: SignUp,

    /// The prepaid plan of the tenants that people make under open sign-up
    #[arg(long, env = "ANSER_SIGN_UP_PLAN", value_name = "PLAN", default_value = PREPAID_PLAN)]
    pub sign_up_plan: Name,

    /// How long a sign-in lasts
    #[arg(long, env = "ANSER_SIGN_IN_LIFETIME", value_name = "TIME", default_value = "30d", value_parser = lifetime)]
    sign_in_lifetime: Duration,

    /// The proxies whose X-Forwarded-For is believed, such as 127.0.0.1 or 10.0.0.0/8, with commas between
    #[arg(long, env = "ANSER_TRUSTED_PROXIES", value_name = "RANGE", value_delimiter = ',')]
    #[arg(value_parser = super::billing::range)]
    pub trusted_proxies: Vec<IpNet>,

    /// The OpenID Connect provider for single sign-on, exactly as it names itself
    #[arg(long, env = "ANSER_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,

    /// What that provider calls this server
    #[arg(long, env = "ANSER_OIDC_CLIENT_ID", value_name = "ID")]
    oidc_client_id: Option<String>,

    /// The secret that goes with it
    #[arg(long, env = "ANSER_OIDC_CLIENT_SECRET", value_name = "SECRET")]
    #[arg(hide_env_values = true, hide_default_value = true)]
    oidc_client_secret: Option<String>,

    /// What the sign-in page calls that provider
    #[arg(long, env = "ANSER_OIDC_NAME", value_name = "TEXT", default_value = "single sign-on")]
    pub oidc_name: String,

    /// Believe that provider's email addresses where it does not say whether they are verified
    #[arg(long, env = "ANSER_OIDC_TRUST_EMAIL", value_name = "BOOL", default_value = "false")]
    #[arg(action = clap::ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    oidc_trust_email: bool,
}

impl UserSettings {
    pub fn rules(&self) -> Rules {
        Rules { sign_up: self.sign_up, sign_in_life: self.sign_in_lifetime }
    }

    pub fn provider(&self, public_url: &str) -> Result<Option<Provider>> {
        let (issuer, client_id) = match (self.oidc_issuer.clone(), self.oidc_client_id.clone()) {
            (None, None) => return Ok(None),
            (Some(issuer), Some(client_id)) => (issuer, client_id),
            _ => bail!("oidc_issuer and oidc_client_id go together"),
        };
        let (client_secret, callback) =
            (self.oidc_client_secret.clone(), format!("{public_url}/api/v1/auth/sso/callback"));
        let settings =
            anser_oidc::Settings { issuer, client_id, client_secret, callback, trusts_email: self.oidc_trust_email };
        Ok(Some(Provider::new(settings)?))
    }
}

fn policy(text: &str) -> Result<SignUp> {
    text.trim().parse().context("write closed, invitation or open")
}

fn lifetime(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!((Duration::from_mins(5)..=Duration::from_hours(366 * 24)).contains(&time), "it must be from 5m to 366d");
    Ok(time)
}
