//! Reaching a Python handler, and giving it NumPy if its system has none.

use std::io;

use anser_base::{Code, Error, Result};
use anser_provisioner::Channel;
use tokio_util::io::ReaderStream;

use super::{Launch, Running};
use crate::{link::Launcher, runtime::Python};

impl Launch {
    /// Returns the connection on which its frames come.
    pub async fn start_handler(&self, launcher: &Launcher) -> Result<(Running, Channel)> {
        let mut running = self.start(launcher).await?;
        let keeper = running.keeper();
        let connect = || async { keeper.connect_to_handler().await.map_err(|_| "Python has not started".to_owned()) };
        let mut channel = running.until_ready(self.patience, connect).await?;
        match tokio::time::timeout(self.patience, self.supply_numpy(&mut channel)).await {
            Ok(Ok(())) => Ok((running, channel)),
            Ok(Err(error)) => {
                Err(error.downcast().unwrap_or_else(|it| running.failure(&format!("it lacks NumPy: {it}"))))
            }
            Err(_) => Err(running.failure("it has not answered")),
        }
    }

    async fn supply_numpy(&self, channel: &mut Channel) -> io::Result<()> {
        let (Some(python), wheels) = (channel.receive::<Option<Python>>().await?, self.numpy.clone()) else {
            return Ok(());
        };
        let wheel = tokio::task::spawn_blocking(move || python.numpy_in(&wheels)).await?.map_err(|error| {
            Error::unavailable("NumPy", error);
            let why = "its Python has no NumPy, and the server cannot fetch it; list numpy in requirements.txt";
            io::Error::other(Code::DeployFailed.because(why))
        })?;
        channel.send_stream(ReaderStream::with_capacity(tokio::fs::File::open(wheel).await?, 256 << 10)).await
    }
}
