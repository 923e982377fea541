//! Vector indexes.

mod files;

use std::time::Duration;

use anser_client::{
    Client,
    types::{
        Index, IndexChange, IndexMetric, IndexState, IndexStorage, NewIndex, Search, SearchHit, VectorDeletion,
        VectorItem, VectorWrite,
    },
};
use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::{
    deploy,
    output::{self, Output},
    read_text, word,
};

const MAX_VECTOR_BYTES: u64 = 1 << 20;
const SHOWN_CHARACTERS: usize = 80;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

type Object = Map<String, Value>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the indexes
    List,
    /// Create an index
    Create {
        name: String,
        /// The number of values in a vector [default: that of the embeddings endpoint]
        #[arg(long, value_name = "N", required_unless_present = "embeddings_endpoint")]
        dimension: Option<u32>,
        /// cosine, dot or l2 [default: cosine]
        #[arg(long, value_parser = word::<IndexMetric>)]
        metric: Option<IndexMetric>,
        /// f32, f16 or i8 [default: f32]
        #[arg(long, value_name = "TYPE", value_parser = word::<IndexStorage>)]
        storage: Option<IndexStorage>,
        /// With one, the index takes and searches texts
        #[arg(long, value_name = "NAME")]
        embeddings_endpoint: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Show an index
    Show { name: String },
    /// Change how an index scales, or its labels
    Update {
        name: String,
        #[command(flatten)]
        options: Options,
    },
    /// Add or replace one vector
    Put {
        name: String,
        id: String,
        /// Stored with the vector, or embedded if there is none
        #[arg(long, required_unless_present = "vector")]
        text: Option<String>,
        /// Such as [0.1,0.2], or - to read it from standard input
        #[arg(long, value_name = "NUMBERS", allow_hyphen_values = true)]
        vector: Option<String>,
        /// Such as {"lang": "en"}
        #[arg(long, value_name = "JSON", value_parser = object)]
        metadata: Option<Object>,
    },
    /// Show one vector
    Get { name: String, id: String },
    /// Delete vectors by their ids
    Remove {
        name: String,
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Find what is nearest to a text or a vector
    Search {
        name: String,
        #[arg(required_unless_present = "vector", conflicts_with = "vector")]
        text: Option<String>,
        /// Such as [0.1,0.2], or - to read it from standard input
        #[arg(long, value_name = "NUMBERS", allow_hyphen_values = true)]
        vector: Option<String>,
        /// How many to show [default: 10]
        #[arg(short, long, value_name = "N")]
        k: Option<u32>,
        /// Such as {"year": {"$gte": 2020}}
        #[arg(long, value_name = "JSON", value_parser = object)]
        filter: Option<Object>,
        /// The candidates that an approximate search keeps [default: 96]
        #[arg(long, value_name = "N")]
        expansion: Option<u32>,
    },
    /// Write the vectors or texts of a NumPy, Parquet or JSON Lines file to an index
    Import(files::Import),
    /// Save an index's vectors
    Export(files::Export),
    /// Make an index's graph anew from its stored vectors, while the old one answers
    Rebuild {
        name: String,
        /// Return at once
        #[arg(long)]
        no_wait: bool,
    },
    /// Delete an index and all its vectors
    Delete { name: String },
}

#[derive(clap::Args)]
pub struct Options {
    /// With 0, an idle index is unloaded until its next call [default: 0]
    #[arg(long, value_name = "N")]
    min_replicas: Option<u32>,
    /// [default: the server's cores, up to 4]
    #[arg(long, value_name = "N")]
    max_replicas: Option<u32>,
    /// How long an index stays loaded without a call [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = deploy::seconds)]
    idle_timeout: Option<u32>,
    /// By which usage can be grouped, such as team=search. An empty value removes it
    #[arg(long, value_name = "NAME=VALUE", value_parser = deploy::label)]
    label: Vec<(String, String)>,
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => {
                let head = ["NAME", "STATE", "VECTORS", "DIMENSION", "METRIC", "SIZE"];
                out.list(client.indexes().await?, head, |it| {
                    let [state, metric] = [output::word(it.state), output::word(it.metric)];
                    let size = output::size(it.size_bytes);
                    [it.name.clone(), state, it.count.to_string(), it.dimension.to_string(), metric, size]
                })
            }
            Self::Create { name, dimension, metric, storage, embeddings_endpoint, options } => {
                let IndexChange { min_replicas, max_replicas, idle_timeout_seconds, labels } = options.into();
                let new = NewIndex {
                    name,
                    dimension,
                    metric,
                    storage,
                    embeddings_endpoint,
                    min_replicas,
                    max_replicas,
                    idle_timeout_seconds,
                    labels,
                };
                let created = |it: &Index| format!("Created {}, for vectors of {} values.", it.name, it.dimension);
                out.show(&client.create_index(&new).await?, created)
            }
            Self::Show { name } => out.show(&client.index(&name).await?, describe),
            Self::Update { name, options } => out.show(&client.update_index(&name, &options.into()).await?, describe),
            Self::Put { name, id, text, vector, metadata } => {
                let (vector, metadata) = (vector.as_deref().map(numbers).transpose()?, metadata.unwrap_or_default());
                let vectors = vec![VectorItem { id: id.clone(), vector, vector_base64: None, text, metadata }];
                out.show(&client.write_vectors(&name, &VectorWrite { vectors }).await?, |_| format!("Wrote {id}."))
            }
            Self::Get { name, id } => out.show(&client.vector(&name, &id).await?, |it| {
                let text = it.text.iter().map(|text| ("Text", text.clone()));
                let vector = ("Vector", format!("{:?}", it.vector.as_deref().unwrap_or_default()));
                let head = [("Id", it.id.clone()), ("Metadata", Value::from(it.metadata.clone()).to_string())];
                output::fields(head.into_iter().chain(text).chain([vector]))
            }),
            Self::Remove { name, ids } => {
                let (given, deleted) = (ids.len(), client.delete_vectors(&name, &VectorDeletion { ids }).await?);
                out.show(&deleted, |it| format!("Deleted {} of {given}.", it.count))
            }
            Self::Search { name, text, vector, k, filter, expansion } => {
                let vector = vector.as_deref().map(numbers).transpose()?;
                let found =
                    client.search(&name, &Search { vector, vector_base64: None, text, k, filter, expansion }).await?;
                out.show(&found, |it| output::table(["ID", "SCORE", "METADATA", "TEXT"], it.items.iter().map(hit)))
            }
            Self::Import(args) => args.run(client, out).await,
            Self::Export(args) => args.run(client, out).await,
            Self::Rebuild { name, no_wait } => {
                let index = client.rebuild_index(&name).await?;
                out.show(&if no_wait { index } else { wait_for_graph(client, index).await? }, describe)
            }
            Self::Delete { name } => {
                client.delete_index(&name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}

impl From<Options> for IndexChange {
    fn from(Options { min_replicas, max_replicas, idle_timeout, label }: Options) -> Self {
        Self { min_replicas, max_replicas, idle_timeout_seconds: idle_timeout, labels: label.into_iter().collect() }
    }
}

async fn wait_for_graph(client: &Client, mut index: Index) -> Result<Index> {
    let bar = output::counter("Building", index.count)?;
    while matches!(index.state, IndexState::Loading | IndexState::Building) && index.failure.is_none() {
        tokio::time::sleep(POLL_INTERVAL).await;
        index = client.index(&index.name).await?;
        bar.set_position(index.count.saturating_sub(index.pending_count));
    }
    if let Some(failure) = index.failure {
        bail!("{failure}");
    }
    Ok(index)
}

fn describe(it: &Index) -> String {
    let pending = (it.pending_count > 0).then(|| format!(", with {} vectors to go", it.pending_count));
    let head = [
        ("Name", it.name.clone()),
        ("State", output::word(it.state) + &pending.unwrap_or_default()),
        ("Vectors", format!("{} ({})", it.count, output::size(it.size_bytes))),
        ("Dimension", it.dimension.to_string()),
        ("Metric", output::word(it.metric)),
        ("Storage", output::word(it.storage)),
        ("Replicas", format!("{} (from {} to {})", it.replicas, it.min_replicas, it.max_replicas)),
        ("Idle timeout", humantime::format_duration(Duration::from_secs(it.idle_timeout_seconds.into())).to_string()),
        ("Created", output::time(&it.created_at)),
    ];
    let optional = [("Embeddings", &it.embeddings_endpoint), ("Failure", &it.failure)];
    let optional = optional.into_iter().filter_map(|(name, value)| Some((name, value.clone()?)));
    let labels = it.labels.iter().map(|(name, value)| ("Label", format!("{name}={value}")));
    output::fields(head.into_iter().chain(optional).chain(labels))
}

fn hit(it: &SearchHit) -> [String; 4] {
    let short = |text: &str| format!("{:.SHOWN_CHARACTERS$}", text.replace('\n', " "));
    let metadata = (!it.metadata.is_empty()).then(|| Value::from(it.metadata.clone()).to_string());
    let [metadata, text] = [&metadata, &it.text].map(|text| short(text.as_deref().unwrap_or_default()));
    [it.id.clone(), format!("{:.4}", it.score), metadata, text]
}

fn object(json: &str) -> Result<Object> {
    serde_json::from_str(json).context("write a JSON object")
}

/// As JSON has them, as NumPy prints them, or with only commas between.
fn numbers(text: &str) -> Result<Vec<f32>> {
    let text = if text == "-" { read_text(text.as_ref(), MAX_VECTOR_BYTES)? } else { text.into() };
    let words = text.split(|c: char| c.is_whitespace() || "[],".contains(c)).filter(|word| !word.is_empty());
    let number = |word: &str| word.parse().ok().filter(|it: &f32| it.is_finite());
    words.map(|word| number(word).with_context(|| format!("the vector's '{word:.40}' is no finite f32"))).collect()
}
