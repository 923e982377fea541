//! What users' accounts need from beyond the `tenants` crate: links into the portal, mail, a plan and a provider.

use std::sync::Arc;

use anser_base::{Code, Error, Keyring, Name, Result, Time, secret::Sealer};
use anser_billing::Courier;
use anser_oidc::{Journey, Provider};
use anser_outbound::IpNet;
use anser_tenants::{
    Secret, SignedIn,
    users::{Email, Entry, Invitation, Offer, Rules, SignUp, Visitor},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::{server::App, settings::UserSettings};

pub const JOURNEY_LIFE: std::time::Duration = std::time::Duration::from_mins(15);

pub struct Accounts {
    pub rules: Rules,
    pub trusted_proxies: Vec<IpNet>,
    sign_up_plan: Name,
    /// With what people call it.
    provider: Option<(Provider, String)>,
    courier: Arc<dyn Courier>,
    journeys: Sealer,
}

/// A single sign-on that is under way. The browser keeps it, sealed.
#[derive(Serialize, Deserialize)]
struct Pending {
    journey: Journey,
    invitation: Option<String>,
    expires_at: Time,
}

impl Accounts {
    pub fn new(
        settings: &UserSettings,
        public_url: &str,
        courier: Arc<dyn Courier>,
        keyring: &Keyring,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            rules: settings.rules(),
            trusted_proxies: settings.trusted_proxies.clone(),
            sign_up_plan: settings.sign_up_plan.clone(),
            provider: settings.provider(public_url)?.map(|provider| (provider, settings.oidc_name.clone())),
            courier,
            journeys: Sealer::new(keyring, "single sign-ons"),
        })
    }

    pub fn sends_mail(&self) -> bool {
        self.courier.can_mail()
    }

    pub fn provider_name(&self) -> Option<&str> {
        self.provider.as_ref().map(|(_, name)| name.as_str())
    }

    /// The plan of the tenants that users make, if they may.
    pub fn open_plan(&self) -> Option<&Name> {
        (self.rules.sign_up == SignUp::Open).then_some(&self.sign_up_plan)
    }

    fn provider(&self) -> Result<&Provider> {
        let absent = || Code::NotFound.because("this server has no single sign-on");
        self.provider.as_ref().map(|(provider, _)| provider).ok_or_else(absent)
    }

    /// Returns where to send the browser, and what it must bring back by when.
    pub async fn begin_single_sign_on(&self, invitation: Option<String>) -> Result<(String, String, Time)> {
        let ((url, journey), expires_at) = (self.provider()?.begin().await?, chrono::Utc::now() + JOURNEY_LIFE);
        let pending = serde_json::to_vec(&Pending { journey, invitation, expires_at }).map_err(Error::internal)?;
        Ok((url, BASE64_URL_SAFE_NO_PAD.encode(self.journeys.seal(pending, b"")?), expires_at))
    }

    fn pending(&self, sealed: &str) -> Option<Pending> {
        let opened = self.journeys.try_open(BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?, b"")?;
        serde_json::from_slice(&opened).ok().filter(|it: &Pending| it.expires_at > chrono::Utc::now())
    }

    /// A failure has been logged.
    async fn mail(&self, to: &Email, subject: &str, text: String) -> bool {
        let id = uuid::Uuid::now_v7().to_string();
        self.sends_mail() && self.courier.mail(to.as_str(), &id, subject, text).await.is_ok()
    }
}

impl App {
    /// A browser sends no part of an address after the `#`, so no log gets the token.
    pub fn link(&self, page: &str, token: &Secret) -> String {
        format!("{}/{page}#{}", self.public_url, token.expose())
    }

    pub async fn create_own_tenant(&self, by: &SignedIn, name: Name) -> Result<()> {
        let closed = || Code::Forbidden.because("only the operator can create a tenant here");
        self.billing.create_own_customer(by, name, self.accounts.open_plan().ok_or_else(closed)?).await
    }

    pub async fn finish_single_sign_on(
        &self,
        sealed: &str,
        state: &str,
        code: String,
        from: &Visitor,
    ) -> Result<Entry> {
        let stale = || Code::InvalidRequest.because("this browser has no single sign-on under way");
        let Pending { journey, invitation, .. } = self.accounts.pending(sealed).ok_or_else(stale)?;
        let vouched = self.accounts.provider()?.finish(journey, state, code).await?;
        self.tenants.sign_in_vouched(self.accounts.rules, vouched, invitation.as_deref(), from).await
    }

    /// Returns whether it was sent.
    pub async fn mail_invitation(&self, invitation: &Invitation, link: &str) -> bool {
        let Invitation { email, offer, invited_by, .. } = invitation;
        let who = invited_by.split_once(':').map(|(_, who)| who).filter(|who| who.contains('@'));
        let what = match offer {
            Offer::Operator => "be an operator".into(),
            Offer::Member { tenant, role } => format!("join {tenant} with the role {role}"),
        };
        let text = format!(
            "{} invited to {what} at {}. Accept within a week:\n\n{link}\n\nIf this means nothing to you, ignore it.\n",
            who.map_or_else(|| "You are".into(), |who| format!("On behalf of {who}, you are")),
            self.public_url,
        );
        self.tenants.admit_invitation_mail(self.accounts.rules, invitation)
            && self.accounts.mail(email, "Your invitation to Anser", text).await
    }

    /// Neither the answer nor its time tells whether the address has an account.
    pub fn mail_password_reset(self: Arc<Self>, email: Email) -> Result<()> {
        if !self.accounts.sends_mail() {
            return Err(Code::InvalidRequest.because("this server sends no mail; ask the operator for a link"));
        }
        self.tenants.admit_reset_mail(&email)?;
        actix_web::rt::spawn(async move {
            let Ok(Some(reset)) = self.tenants.begin_password_reset(&email).await else { return };
            let text = format!(
                "Choose a new password within an hour:\n\n{}\n\nIf you did not ask for this, ignore it.\n",
                self.link("reset-password", &reset.token),
            );
            self.accounts.mail(&email, "Your Anser password", text).await;
        });
        Ok(())
    }
}
