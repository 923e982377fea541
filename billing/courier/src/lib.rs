//! Carries billing's notices: webhooks that are signed as Standard Webhooks has it, and mail by SMTP.

use std::time::Duration;

use anser_base::{Code, Result, Time};
use anser_billing::Courier;
use anser_outbound::Outbound;
use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
};

const MAIL_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Post {
    pub outbound: Outbound,
    pub mailer: Option<Mailer>,
}

pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

impl Mailer {
    pub fn new(url: &str, from: &str) -> Result<Self> {
        // The library's own message could quote the password.
        let advice = "smtp_url is not valid: write smtps://USER:PASSWORD@HOST, or smtp://HOST:PORT?tls=required";
        let transport =
            AsyncSmtpTransport::<Tokio1Executor>::from_url(url).map_err(|_| Code::InvalidRequest.because(advice))?;
        let from =
            from.parse().map_err(|error| Code::InvalidRequest.because(format!("smtp_from is not valid: {error}")))?;
        Ok(Self { transport: transport.build(), from })
    }

    async fn send(
        &self,
        to: &str,
        id: &str,
        subject: &str,
        text: String,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let message = Message::builder().from(self.from.clone()).to(to.parse::<Address>()?.into()).subject(subject);
        let message = message.message_id(Some(format!("<{id}@{}>", self.from.email.domain())));
        tokio::time::timeout(MAIL_TIMEOUT, self.transport.send(message.header(ContentType::TEXT_PLAIN).body(text)?))
            .await??;
        Ok(())
    }
}

/// A secret as receivers' libraries take it.
pub fn show_secret(secret: &[u8]) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(secret))
}

#[async_trait::async_trait]
impl Courier for Post {
    fn check_url(&self, url: &str) -> Result<(), String> {
        self.outbound.policy().check_url(url).map(drop).map_err(|refusal| refusal.to_string())
    }

    fn check_email(&self, address: &str) -> Result<(), String> {
        address.parse::<Address>().map(drop).map_err(|_| format!("'{address:.100}' is not an email address"))
    }

    fn can_mail(&self) -> bool {
        self.mailer.is_some()
    }

    async fn post(&self, url: &str, secret: &[u8], id: &str, now: Time, body: String) -> Result<(), String> {
        let timestamp = now.timestamp().to_string();
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), format!("{id}.{timestamp}.{body}").as_bytes());
        let signature = format!("v1,{}", BASE64_STANDARD.encode(tag));
        let headers = [
            ("content-type", "application/json"),
            ("webhook-id", id),
            ("webhook-timestamp", &timestamp),
            ("webhook-signature", &signature),
        ];
        match self.outbound.post(url, &headers, body).await.map_err(|refusal| refusal.to_string())? {
            200..300 => Ok(()),
            status => Err(format!("the answer had the status {status}")),
        }
    }

    async fn mail(&self, to: &str, id: &str, subject: &str, text: String) -> Result<(), String> {
        let mailer = self.mailer.as_ref().ok_or("this server is not set up to send mail")?;
        mailer.send(to, id, subject, text).await.map_err(|error| {
            tracing::warn!("a mail could not be sent: {error}");
            "the mail server did not take it".into()
        })
    }
}
