//! Messages between gateways, on one Redis channel.
//!
//! Nothing is stored there, and no sender waits for Redis to come back. So whatever is said here only hastens or
//! refines what the database and each gateway's own limits already ensure.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, Client, RedisError, aio::MultiplexedConnection};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const PING_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Redis's own message could quote the password.
    #[error("redis_url is not valid: write redis://:PASSWORD@HOST:PORT, or rediss:// for TLS")]
    Url,
    #[error("{0}")]
    Redis(#[from] RedisError),
    #[error("it does not answer")]
    Silent,
}

#[derive(Clone)]
pub struct Bus {
    client: Client,
    channel: String,
    /// Absent while Redis is.
    outlet: Arc<Mutex<Option<MultiplexedConnection>>>,
}

impl Bus {
    /// It is not connected until [`Self::listen`] runs.
    pub fn new(url: &str, channel: String) -> Result<Self, Error> {
        Ok(Self { client: Client::open(url).map_err(|_| Error::Url)?, channel, outlet: Arc::default() })
    }

    pub fn is_up(&self) -> bool {
        self.outlet().is_some()
    }

    /// Returns how many listen, this gateway among them, or `None` if the message was not sent.
    pub async fn publish(&self, message: Vec<u8>) -> Option<usize> {
        redis::cmd("PUBLISH").arg(&self.channel).arg(message).query_async(&mut self.outlet()?).await.ok()
    }

    /// Whether Redis lets this gateway subscribe and publish.
    pub async fn check(&self) -> Result<(), Error> {
        let (mut outlet, _inlet) = self.connect().await?;
        Ok(redis::cmd("PUBLISH").arg(&self.channel).arg("").exec_async(&mut outlet).await?)
    }

    /// Keeps the connection up and passes on every message, this gateway's own too. Never returns.
    pub async fn listen(&self, mut receive: impl FnMut(&[u8])) {
        let mut is_first_try = true;
        loop {
            let Err(error) = self.converse(&mut receive, is_first_try).await;
            if self.replace_outlet(None).is_some() || is_first_try {
                tracing::warn!("Redis is unavailable, so each gateway applies rate limits alone: {error}");
            }
            is_first_try = false;
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    async fn converse(
        &self,
        receive: &mut impl FnMut(&[u8]),
        is_first_try: bool,
    ) -> Result<std::convert::Infallible, Error> {
        let (mut outlet, inlet) = self.connect().await?;
        let (mut requests, mut messages) = inlet.split();
        self.replace_outlet(Some(outlet.clone()));
        if !is_first_try {
            tracing::info!("Redis is back");
        }
        let hear = async {
            while let Some(message) = messages.next().await {
                receive(message.get_payload_bytes());
            }
            Err(Error::Silent)
        };
        let ping = async {
            loop {
                tokio::time::sleep(PING_INTERVAL).await;
                timeout(PATIENCE, requests.ping::<()>()).await.map_err(|_| Error::Silent)??;
                redis::cmd("PING").exec_async(&mut outlet).await?;
            }
        };
        tokio::select! {
            ended = hear => ended,
            ended = ping => ended,
        }
    }

    async fn connect(&self) -> Result<(MultiplexedConnection, redis::aio::PubSub), Error> {
        let connect = async {
            let config = AsyncConnectionConfig::new().set_response_timeout(Some(PATIENCE));
            let outlet = self.client.get_multiplexed_async_connection_with_config(&config).await?;
            let mut inlet = self.client.get_async_pubsub().await?;
            inlet.subscribe(&self.channel).await?;
            Ok((outlet, inlet))
        };
        timeout(PATIENCE, connect).await.map_err(|_| Error::Silent)?
    }

    fn outlet(&self) -> Option<MultiplexedConnection> {
        self.outlet.lock().clone()
    }

    fn replace_outlet(&self, outlet: Option<MultiplexedConnection>) -> Option<MultiplexedConnection> {
        std::mem::replace(&mut self.outlet.lock(), outlet)
    }
}
