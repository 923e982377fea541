use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, bail};

use super::{address, time_within};
use crate::tls::Certificates;

#[derive(Debug, Clone, clap::Args)]
pub struct NetworkSettings {
    /// The certificate for HTTP and gRPC, with its chain after it, in PEM. It is read again when it changes
    #[arg(long, env = "ANSER_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// Its private key
    #[arg(long, env = "ANSER_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Where other gateways reach this one [default: the IP address of --listen, and a free port]
    #[arg(long, env = "ANSER_PEER_LISTEN", value_name = "ADDR", value_parser = address)]
    pub peer_listen: Option<SocketAddr>,

    /// How long it serves on after SIGTERM with /healthz failing, for a load balancer to notice
    #[arg(long, env = "ANSER_SHUTDOWN_DELAY", value_name = "TIME", default_value = "0s")]
    #[arg(value_parser = time_within("0s", "10m"))]
    pub shutdown_delay: Duration,
}

impl NetworkSettings {
    pub fn certificates(&self) -> Result<Option<Arc<Certificates>>> {
        match (&self.tls_cert, &self.tls_key) {
            (None, None) => Ok(None),
            (Some(chain), Some(key)) => Certificates::load(chain, key).map(Some),
            _ => bail!("tls_cert and tls_key go together"),
        }
    }
}
