//! The commands that take the server's settings, and work on its data directly.

use std::path::PathBuf;

use anser_client::types::List;
use anyhow::{Result, ensure};

use super::output::{self, Output};
use crate::{
    backup,
    doctor::{self, Finding, Status},
    settings::Settings,
    telemetry,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the server's settings and all that it depends on, and say how to mend what fails
    Doctor(Settings),
    /// Write the database, files and keys to one file. The server may be running
    Backup(WithFile),
    /// Unpack a backup into an empty data folder, and into --database-url and --s3-url if they are set
    Restore(WithFile),
    /// Move a stopped server's database to --database-url, and its files to --s3-url
    Migrate(Settings),
}

#[derive(clap::Args)]
pub struct WithFile {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

impl Command {
    pub fn settings(&self) -> &Settings {
        match self {
            Self::Doctor(settings) | Self::Migrate(settings) => settings,
            Self::Backup(args) | Self::Restore(args) => &args.settings,
        }
    }

    pub async fn run(self, out: Output) -> Result<()> {
        // The doctor's findings have all that would be logged.
        if !matches!(self, Self::Doctor(_)) {
            telemetry::start_logging(&self.settings().telemetry);
        }
        match self {
            Self::Doctor(settings) => {
                let findings = List { items: doctor::examine(&settings).await, next: None };
                out.show(&findings, |all| all.items.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
                let failed = findings.items.iter().filter(|it| it.status == Status::Failed).count();
                ensure!(failed == 0, "{failed} of {} checks failed", findings.items.len());
                Ok(())
            }
            Self::Backup(WithFile { file, settings }) => {
                let size = backup::save(&settings, &file).await?;
                out.show(&serde_json::json!({"path": file.to_string_lossy(), "size_bytes": size}), |_| {
                    format!(
                        "Wrote {} ({}). It holds the master key, so keep it secret.",
                        file.display(),
                        output::size(size)
                    )
                })
            }
            Self::Restore(WithFile { file, settings }) => out.show(&backup::restore(&settings, &file).await?, |it| {
                format!(
                    "Restored the backup of {} into {}.",
                    output::time(&it.created_at),
                    settings.data_dir().display()
                )
            }),
            Self::Migrate(settings) => out.show(&backup::migrate(&settings).await?, |it| {
                format!("Copied {} rows and {} files. Start the server with the same settings.", it.rows, it.files)
            }),
        }
    }
}

fn describe(Finding { check, status, detail, advice }: &Finding) -> String {
    let advice = advice.as_ref().map(|advice| format!("\n{:25}-> {advice}", "")).unwrap_or_default();
    format!("{:9}{check:16}{detail}{advice}", output::word(status))
}
