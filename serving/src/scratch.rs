//! A short-lived worker for one model, where a crash or a hang costs no request. Errors are for the model's owner.

use std::time::Duration;

use anser_tensor::{
    Signature, Tensor,
    frame::{self, Control, FrameId, MAX_REASON_BYTES, Outcome, Reply, Report, Slot},
};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::{
    link::{Launcher, Link},
    revision::Source,
};

/// The check runs twelve rows in all, so this lets a model take three seconds for a row.
const PROBE_TIMEOUT: Duration = Duration::from_secs(40);
const SENSELESS: &str = "its worker gave a senseless reply";
const SLOT: Slot = Slot(0);
const FRAME: FrameId = FrameId(1);

/// What the check for independent rows found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(rename_all = "snake_case")]
pub enum Findings {
    Independent(frame::Timings),
    Unbatchable(String),
}

pub(crate) struct Scratch {
    /// Or why there is none any more.
    link: Result<Link, String>,
    /// How long one command may take.
    patience: Duration,
}

impl Scratch {
    pub async fn start(launcher: &Launcher, patience: Duration) -> anser_base::Result<Self> {
        Ok(Self { link: Ok(launcher.start().await?), patience })
    }

    pub async fn load(&mut self, source: &Source) -> Result<Signature, String> {
        match self.ask(|out| source.load(SLOT).encode(FRAME, out), self.patience).await? {
            Reply::Control(Report::Loaded(signature)) => Ok(signature),
            Reply::Control(report) => Err(reason_in(report)),
            Reply::Ran(_) => Err(SENSELESS.into()),
        }
    }

    pub async fn probe(&mut self, tolerance: Option<f64>) -> Findings {
        let probe = Control::Probe { slot: SLOT, tolerance };
        match self.ask(|out| probe.encode(FRAME, out), PROBE_TIMEOUT.min(self.patience)).await {
            Ok(Reply::Control(Report::Independent(timings))) => Findings::Independent(timings),
            Ok(Reply::Control(report)) => Findings::Unbatchable(reason_in(report)),
            Ok(Reply::Ran(_)) => Findings::Unbatchable(SENSELESS.into()),
            Err(reason) => Findings::Unbatchable(format!("the check for independent rows could not run: {reason}")),
        }
    }

    /// The outputs for one request, and how long the engine took.
    pub async fn run(&mut self, inputs: &[Tensor]) -> Result<(Vec<Tensor>, Duration), String> {
        let run = |out: &mut _| frame::encode_run(FRAME, SLOT, [inputs].into_iter(), out);
        let Reply::Ran(mut result) = self.ask(run, self.patience).await? else { return Err(SENSELESS.into()) };
        match result.outcomes.pop() {
            Some(Outcome::Answered { outputs, .. }) => Ok((outputs, result.engine_time)),
            Some(Outcome::Refused(reason)) => Err(reason_in(Report::Failed(reason))),
            _ => Err(SENSELESS.into()),
        }
    }

    /// Returns how the worker ended.
    pub async fn stop(&mut self) -> String {
        match std::mem::replace(&mut self.link, Err("its worker has been stopped".into())) {
            Ok(link) => link.stop().await,
            Err(reason) => reason,
        }
    }

    async fn ask(&mut self, command: impl FnOnce(&mut Vec<u8>), timeout: Duration) -> Result<Reply, String> {
        let link = self.link.as_mut().map_err(|reason| reason.clone())?;
        command(&mut link.outbox);
        let reason = match tokio::time::timeout(timeout, link.receive()).await {
            Ok(Ok((_, reply))) => return Ok(reply),
            Ok(Err(_)) => format!("its worker died ({})", self.stop().await),
            Err(_) => {
                self.stop().await;
                format!("it took over {} s", timeout.as_secs())
            }
        };
        self.link = Err(reason.clone());
        Err(reason)
    }
}

/// Why a worker did not do as it was asked, in a form that is fit to store and show.
pub(crate) fn reason_in(report: Report) -> String {
    let Report::Failed(reason) = report else { return SENSELESS.into() };
    reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].replace(char::is_control, " ")
}
