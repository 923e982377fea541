//! Checking the settings and all that they name. It can run beside a server, and leaves the data as they are.

mod machine;
mod services;
mod storage;

use std::{fmt::Display, time::Duration};

use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::settings::Settings;

/// For any one service.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    pub detail: String,
    /// How to mend it.
    pub advice: Option<String>,
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn ok(&mut self, check: &'static str, detail: impl Display) {
        self.0.push(Finding { check, status: Status::Ok, detail: detail.to_string(), advice: None });
    }

    fn warn(&mut self, check: &'static str, detail: impl Display, advice: impl Display) {
        self.0.push(Finding {
            check,
            status: Status::Warning,
            detail: detail.to_string(),
            advice: Some(advice.to_string()),
        });
    }

    fn fail(&mut self, check: &'static str, detail: impl Display, advice: impl Display) {
        self.0.push(Finding {
            check,
            status: Status::Failed,
            detail: format!("{detail:#}"),
            advice: Some(advice.to_string()),
        });
    }

    fn note(&mut self, check: &'static str, outcome: Result<impl Display>, advice: impl Display) {
        match outcome {
            Ok(detail) => self.ok(check, detail),
            Err(error) => self.fail(check, error, advice),
        }
    }
}

pub async fn examine(settings: &Settings) -> Vec<Finding> {
    let mut report = Report::default();
    check_settings(&mut report, settings);
    let is_serving = storage::check_data_folder(&mut report, settings.data_dir());
    storage::check_database(&mut report, settings).await;
    storage::check_bucket_and_redis(&mut report, &settings.storage).await;
    machine::check_addresses(&mut report, settings, is_serving);
    machine::check_tls(&mut report, settings);
    machine::check_engine(&mut report, settings).await;
    services::check_driver(&mut report, settings).await;
    services::check_others(&mut report, settings).await;
    report.0
}

fn check_settings(report: &mut Report, settings: &Settings) {
    let fit_together = || {
        settings.storage.check()?;
        settings.billing.processor().and_then(|_| settings.billing.courier())?;
        crate::http::portal::Portal::new(settings.portal_dir.as_deref())?;
        crate::http::workspace_origin::Origins::new(&public_url(settings), &settings.workloads.workspace_domain)?;
        Ok("they fit together")
    };
    report.note("settings", fit_together(), "correct that setting; `anser serve --help` describes them all");
    for name in Settings::unknown_variables() {
        report.warn("settings", format!("the variable {name} is not a setting"), "correct its name, or unset it");
    }
}

fn public_url(settings: &Settings) -> String {
    settings
        .public_url
        .clone()
        .unwrap_or_else(|| format!("http://{}", settings.listen.unwrap_or(crate::settings::DEFAULT_LISTEN)))
}

async fn in_time<T>(check: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, check).await.map_err(|_| anyhow!("no answer in {} s", PATIENCE.as_secs()))?
}
