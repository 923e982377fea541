use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Mount, NewJob};

/// What runs a version. All but `onnx` and `xgboost` run code, and so have a sandbox for each replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    Onnx,
    Xgboost,
    /// A `handler.py`.
    Python,
    Pytorch,
    Torchscript,
    Tensorflow,
    Paddle,
    Joblib,
    Caffe,
    /// The tenant's own HTTP server, under `/servers/NAME/`.
    Server,
    /// One that speaks OpenAI's chat and completions, under `/openai/v1/`.
    Openai,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Preset {
    #[serde(rename = "vllm")]
    Vllm,
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
}

/// How a version's code is run. With a preset, a command or a port, the version is a server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    pub preset: Option<Preset>,
    /// A program and its arguments, or with a preset further arguments. The default is the image's entry point.
    pub command: Vec<String>,
    /// Where the server listens, which it also finds in `$PORT`. The default is 8000.
    pub port: Option<u16>,
    /// It is ready once this gives a success. The default is `/health`.
    pub health_path: Option<String>,
    /// Whether it speaks OpenAI's API, and is billed by the token. A preset does.
    pub openai: Option<bool>,
    /// How many requests a replica gets at once. The default is 64, or the preset's.
    pub concurrency: Option<u32>,
    /// The most tokens to generate for a request that names no maximum. The default is 4096.
    pub max_tokens: Option<u32>,
    /// Whether `requirements.txt`, or else the engine's own packages, are installed. The default is true, unless
    /// there is an `environment`.
    pub install: Option<bool>,
    /// An OCI image. With neither this nor `environment`, it is the server's default.
    pub image: Option<String>,
    /// The secret that holds `USER:PASSWORD` for the image's registry.
    pub image_secret: Option<String>,
    pub environment: Option<String>,
    pub variables: BTreeMap<String, String>,
    /// Further variables, each with the name of the secret that holds its value.
    pub secrets: BTreeMap<String, String>,
    pub volumes: Vec<Mount>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum BatchFormat {
    Jsonl,
    Parquet,
}

/// A job that sends each row of a file to an endpoint.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// Parquet or JSON Lines: a path within the job's archive, a path on one of its volumes, or an `s3://` address.
    pub data: String,
    /// Of the results. The default is that of the data.
    pub format: Option<BatchFormat>,
    /// Columns to copy to the results.
    #[serde(default)]
    pub keep: Vec<String>,
    /// The default is the job's choice.
    pub rows_per_request: Option<u32>,
    /// Whether the library for Parquet and S3 is installed, if it is needed. The default is true.
    pub install: Option<bool>,
    /// It has no command.
    #[serde(default)]
    pub job: NewJob,
}
