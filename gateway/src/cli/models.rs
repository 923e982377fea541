use anser_client::{Client, types::ModelVersion};
use anyhow::Result;

use super::output::{self, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the models
    List,
    /// Show a model's versions
    Show {
        name: String,
        /// Only this one, with the job behind it
        #[arg(long)]
        version: Option<u32>,
    },
    /// Delete a model that no endpoint serves
    Delete {
        name: String,
        /// Only this version
        #[arg(long)]
        version: Option<u32>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => out.list(client.models().await?, ["NAME", "LATEST", "VERSIONS", "SIZE"], |it| {
                [
                    it.name.clone(),
                    it.latest_version.to_string(),
                    it.version_count.to_string(),
                    output::size(it.size_bytes),
                ]
            }),
            Self::Show { name, version: Some(version) } => out.show(&client.version(&name, version).await?, describe),
            Self::Show { name, .. } if out.json => out.show(&client.model(&name).await?, |_| String::new()),
            Self::Show { name, .. } => {
                out.list(client.versions(&name).await?, ["VERSION", "UPLOADED", "SIZE", "FILES", "JOB"], |it| {
                    let files: Vec<_> = it.files.iter().map(|file| file.path.as_str()).collect();
                    [
                        it.version.to_string(),
                        output::time(&it.created_at),
                        output::size(it.size_bytes),
                        files.join("\n"),
                        it.lineage.iter().map(|it| it.job.as_str()).collect(),
                    ]
                })
            }
            Self::Delete { name, version: Some(version) } => {
                client.delete_version(&name, version).await?;
                out.done(format!("Deleted version {version} of {name}."))
            }
            Self::Delete { name, version: None } => {
                client.delete_model(&name).await?;
                out.done(format!("Deleted the model {name}."))
            }
        }
    }
}

fn describe(it: &ModelVersion) -> String {
    let lines = |lines: Vec<String>| lines.join("\n");
    let mut fields = vec![
        ("Version", format!("{} of {}", it.version, it.model)),
        ("Uploaded", output::time(&it.created_at)),
        ("Engine", output::word(it.engine)),
        (
            "Files",
            lines(it.files.iter().map(|file| format!("{}, {}", file.path, output::size(file.size_bytes))).collect()),
        ),
    ];
    if let Some(it) = it.program.clone() {
        fields.extend([
            ("Preset", it.preset.map(output::word).unwrap_or_default()),
            ("Starts", it.command.join(" ")),
            ("Image", it.image.unwrap_or_default()),
            ("Environment", it.environment.unwrap_or_default()),
            (
                "Health",
                it.port.zip(it.health_path).map(|(port, path)| format!("{path} on port {port}")).unwrap_or_default(),
            ),
        ]);
    }
    if let Some(it) = it.lineage.clone() {
        fields.extend([
            ("Job", it.job),
            ("Sweep", it.sweep.unwrap_or_default()),
            ("Command", it.command.join(" ")),
            ("Code", it.code.unwrap_or_default()),
            ("Runs on", it.environment.or(it.image).unwrap_or_default()),
            ("Data", lines(it.data)),
            ("Parameters", lines(it.parameters.iter().map(|(name, value)| format!("{name}={value}")).collect())),
            ("Metrics", lines(it.metrics.iter().map(|(name, value)| format!("{name}={value}")).collect())),
        ]);
    }
    output::fields(fields.into_iter().filter(|(_, value)| !value.is_empty()))
}
