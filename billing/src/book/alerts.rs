//! When a tenant is told something. [`crate::notices`] does the telling.

use std::collections::BTreeSet;

use anser_base::{Money, Month};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use super::Book;
use crate::{
    notices::{Event, Notice},
    outbox::Job,
    pricing::DAY,
};

/// Keeps a tenant from making the server a source of spam.
const NOTICES_PER_DAY: u32 = 100;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertSettings {
    /// Amounts of a month's spending.
    pub spend: Vec<Money>,
    pub cap_percent: Vec<u32>,
    pub low_balance: Option<Money>,
    pub webhook_url: Option<String>,
    pub emails: Vec<String>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self { spend: Vec::new(), cap_percent: vec![80], low_balance: None, webhook_url: None, emails: Vec::new() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Alerts {
    pub settings: AlertSettings,
    pub sealed_secret: Vec<u8>,
    /// What has been said in that month.
    said: (Month, BTreeSet<String>),
    balance_is_low: bool,
    /// A day, and the notices on it.
    sent: (i64, u32),
}

impl Book {
    /// Returns whether it goes anywhere.
    pub fn notify(&mut self, event: Event) -> bool {
        let (notice, settings) = (Notice { time: self.now, event }, &self.alerts.settings);
        let mails = settings.emails.iter().filter(|_| self.rules.can_mail);
        let mails = mails.map(|to| Job::Mail { to: to.clone(), notice: notice.clone() });
        let jobs: Vec<_> = settings.webhook_url.iter().map(|_| Job::Webhook(notice.clone())).chain(mails).collect();

        let (today, (day, sent)) = (self.now.timestamp() / DAY, self.alerts.sent);
        let sent = if day == today { sent } else { 0 };
        if jobs.is_empty() || (sent >= NOTICES_PER_DAY && notice.event.is_tenants_doing()) {
            return false;
        }
        self.alerts.sent = (today, sent + 1);
        jobs.into_iter().for_each(|job| self.enqueue(job));
        true
    }

    /// `subject` is told once a month, as soon as there is somewhere to tell it.
    pub fn notify_once(&mut self, subject: String, event: Event) {
        let (month, (said_in, said)) = (self.month(), &self.alerts.said);
        if !(*said_in == month && said.contains(&subject)) && self.notify(event) {
            if self.alerts.said.0 != month {
                self.alerts.said = (month, BTreeSet::new());
            }
            self.alerts.said.1.insert(subject);
        }
    }

    pub fn notify_of_cap(&mut self, cap: Money, key: Option<anser_base::Name>) {
        let subject = format!("cap {cap} {}", key.as_ref().map_or("", |key| key.as_str()));
        self.notify_once(subject, Event::CapReached { month: self.month().to_string(), cap, key });
    }

    pub(super) fn check_thresholds(&mut self) {
        let (settings, spent, cap) = (&self.alerts.settings, self.spent(), self.caps.effective());
        let of_cap = settings.cap_percent.iter().filter_map(|&percent| Some(cap?.share(percent.into(), 100)));
        let passed = settings.spend.iter().copied().chain(of_cap).filter(|&it| it > Money::ZERO && spent >= it);
        for threshold in passed.collect::<Vec<_>>() {
            let event = Event::SpendThreshold { month: self.month().to_string(), threshold, spent };
            self.notify_once(format!("spend {threshold}"), event);
        }
        if let Some(cap) = cap.filter(|&cap| spent >= cap && spent > Money::ZERO) {
            self.notify_of_cap(cap, None);
        }
        let balance = self.balance();
        self.alerts.balance_is_low = match self.alerts.settings.low_balance.filter(|&threshold| balance < threshold) {
            Some(threshold) => self.alerts.balance_is_low || self.notify(Event::LowBalance { threshold, balance }),
            None => false,
        };
    }
}
