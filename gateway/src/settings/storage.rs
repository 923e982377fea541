use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use object_store::{
    BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    prefix::PrefixStore,
};
use reqwest::Url;

use super::{time_within, web_address};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct StorageSettings {
    /// A PostgreSQL database to use instead of SQLite
    #[arg(long, env = "ANSER_DATABASE_URL", value_name = "URL")]
    #[arg(hide_env_values = true, hide_default_value = true)]
    pub database_url: Option<String>,

    /// A bucket for models, logs and outputs, as s3://BUCKET or s3://BUCKET/PREFIX
    #[arg(long, env = "ANSER_S3_URL", value_name = "URL", value_parser = bucket_address)]
    pub s3_url: Option<Url>,

    /// The server that has it [default: Amazon's]
    #[arg(long, env = "ANSER_S3_ENDPOINT", value_name = "URL", value_parser = web_address)]
    s3_endpoint: Option<String>,

    /// Its region [default: us-east-1]
    #[arg(long, env = "ANSER_S3_REGION", value_name = "REGION")]
    s3_region: Option<String>,

    /// Its access key's id [default: as the AWS_ variables say]
    #[arg(long, env = "ANSER_S3_ACCESS_KEY", value_name = "ID")]
    s3_access_key: Option<String>,

    /// That key's secret
    #[arg(long, env = "ANSER_S3_SECRET_KEY", value_name = "SECRET")]
    #[arg(hide_env_values = true, hide_default_value = true)]
    s3_secret_key: Option<String>,

    /// Makes this one of many gateways, which talk through that Redis
    #[arg(long, env = "ANSER_REDIS_URL", value_name = "URL")]
    #[arg(hide_env_values = true, hide_default_value = true)]
    pub redis_url: Option<String>,

    /// The 32 bytes that open all other keys [default: master.key in the data folder]
    #[arg(long, env = "ANSER_MASTER_KEY_FILE", value_name = "FILE")]
    master_key_file: Option<PathBuf>,

    #[command(flatten)]
    pub retention: Retention,
}

#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct Retention {
    /// How long the log of a workload is kept after it last ran, or forever
    #[arg(long, env = "ANSER_LOG_RETENTION", value_name = "TIME", default_value = "forever")]
    #[arg(value_parser = kept_at_least("1h"))]
    pub log_retention: Kept,

    /// How long usage is kept by the minute, and not only by the day, or forever
    #[arg(long, env = "ANSER_USAGE_RETENTION", value_name = "TIME", default_value = "forever")]
    #[arg(value_parser = kept_at_least("62d"))]
    pub usage_retention: Kept,

    /// How long the audit log keeps an event, or forever
    #[arg(long, env = "ANSER_AUDIT_RETENTION", value_name = "TIME", default_value = "forever")]
    #[arg(value_parser = kept_at_least("1d"))]
    pub audit_retention: Kept,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Kept(pub Option<Duration>);

impl StorageSettings {
    pub fn master_key_file(&self, data_dir: &Path) -> PathBuf {
        self.master_key_file.clone().unwrap_or_else(|| data_dir.join(crate::server::MASTER_KEY))
    }

    pub fn has_many_gateways(&self) -> bool {
        self.redis_url.is_some()
    }

    pub fn check(&self) -> Result<()> {
        for (setting, is_set) in [("database_url", self.database_url.is_some()), ("s3_url", self.s3_url.is_some())] {
            ensure!(is_set || !self.has_many_gateways(), "redis_url is for many gateways, which also need {setting}");
        }
        Ok(())
    }

    pub fn bucket(&self) -> Result<Option<Arc<dyn ObjectStore>>> {
        let Some(url) = &self.s3_url else {
            ensure!(self.s3_endpoint.is_none() && self.s3_access_key.is_none(), "the other s3 settings need s3_url");
            return Ok(None);
        };
        // The library's own ten tries in three minutes would keep a caller waiting for nothing.
        let retry =
            RetryConfig { backoff: BackoffConfig::default(), max_retries: 3, retry_timeout: Duration::from_secs(30) };
        let mut s3 = AmazonS3Builder::from_env().with_bucket_name(url.host_str().unwrap_or_default()).with_retry(retry);
        // Its limit on a whole request would cut a large model's download short.
        s3 = s3.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "24h");
        s3 = s3.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "2m");
        if let Some(endpoint) = &self.s3_endpoint {
            s3 = s3.with_endpoint(endpoint).with_allow_http(endpoint.starts_with("http:"));
        }
        if let Some(region) = &self.s3_region {
            s3 = s3.with_region(region);
        }
        s3 = match (&self.s3_access_key, &self.s3_secret_key) {
            (Some(id), Some(secret)) => s3.with_access_key_id(id.trim()).with_secret_access_key(secret.trim()),
            // Without any, the library asks the metadata service of Amazon's machines.
            (None, None)
                if self.s3_endpoint.is_none() || s3.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_some() =>
            {
                s3
            }
            (None, None) => bail!("s3_endpoint needs s3_access_key and s3_secret_key"),
            _ => bail!("s3_access_key and s3_secret_key go together"),
        };
        let prefix =
            object_store::path::Path::from_url_path(url.path()).context("s3_url has a prefix that is not valid")?;
        Ok(Some(Arc::new(PrefixStore::new(s3.build().context("the s3 settings are not valid")?, prefix))))
    }
}

fn bucket_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "s3" && url.has_host() && url.username().is_empty());
    url.filter(|url| url.port().is_none())
        .ok_or("write s3://BUCKET or s3://BUCKET/PREFIX; the server goes in s3_endpoint")
}

fn kept_at_least(least: &'static str) -> impl Fn(&str) -> Result<Kept, String> + Clone {
    move |text| (!text.eq_ignore_ascii_case("forever")).then(|| time_within(least, "100y")(text)).transpose().map(Kept)
}
