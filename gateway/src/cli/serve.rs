use anyhow::{Context, Result};

use super::output;
use crate::{
    port,
    server::{Server, StopSignals},
    settings::{DEFAULT_LISTEN, Settings},
    telemetry,
};

pub async fn run(settings: &Settings) -> Result<()> {
    telemetry::start_logging(&settings.telemetry);
    let address = settings.listen.unwrap_or(DEFAULT_LISTEN);
    let listener = port::listen(address).with_context(|| format!("cannot listen on {address}"))?;
    let server = Server::start(settings, listener).await?;

    let mut signals = StopSignals::catch()?;
    output::write(format!("Listening on {}\n", server.url).as_bytes())?;
    if let Some(address) = server.grpc_address {
        output::write(format!("Listening for gRPC on {address}\n").as_bytes())?;
    }
    if let Some(address) = server.metrics_address {
        output::write(format!("Listening for metrics on {address}\n").as_bytes())?;
    }
    signals.next().await;
    tracing::info!("stopping");
    server.stop(&mut signals).await
}
