//! A short-lived worker for one model, where a crash or a hang costs no request. Errors are for the model's owner.

use std::time::Duration;

use anser_tensor::{
    Signature, Tensor, batch,
    frame::{self, Control, FrameId, MAX_REASON_BYTES, Outcome, Reply, Report, Slot},
    probe,
};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::{
    link::{Launcher, Link},
    revision::Source,
};

/// The check runs twelve rows in all, so this lets a model take three seconds for a row.
const PROBE_TIMEOUT: Duration = Duration::from_secs(40);
const MAX_COMPARED_BYTES: usize = 32 << 20;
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
    /// Of what it has loaded.
    signature: Signature,
}

impl Scratch {
    pub async fn start(launcher: &Launcher, patience: Duration) -> anser_base::Result<Self> {
        Ok(Self { link: Ok(launcher.start().await?), patience, signature: Signature::default() })
    }

    pub async fn load(&mut self, source: &Source) -> Result<Signature, String> {
        match self.ask(|out| source.load(SLOT).encode(FRAME, out), self.patience).await? {
            Reply::Control(Report::Loaded(signature)) => {
                self.signature = signature.clone();
                Ok(signature)
            }
            Reply::Control(report) => Err(reason_in(report)),
            Reply::Ran(_) | Reply::Index(_) => Err(SENSELESS.into()),
        }
    }

    pub async fn probe(&mut self, tolerance: Option<f64>) -> Findings {
        let probe = Control::Probe { slot: SLOT, tolerance };
        match self.ask(|out| probe.encode(FRAME, out), PROBE_TIMEOUT.min(self.patience)).await {
            Ok(Reply::Control(Report::Independent(timings))) => Findings::Independent(timings),
            Ok(Reply::Control(Report::Undecided)) => self.probe_from_here(tolerance).await,
            Ok(Reply::Control(report)) => Findings::Unbatchable(reason_in(report)),
            Ok(Reply::Ran(_) | Reply::Index(_)) => Findings::Unbatchable(SENSELESS.into()),
            Err(reason) => Findings::Unbatchable(format!("the check for independent rows could not run: {reason}")),
        }
    }

    async fn probe_from_here(&mut self, tolerance: Option<f64>) -> Findings {
        let (signature, patience) = (self.signature.clone(), PROBE_TIMEOUT.min(self.patience));
        match tokio::time::timeout(patience, probe::check(&signature, tolerance, self)).await {
            Ok(checked) => checked.map_or_else(Findings::Unbatchable, Findings::Independent),
            Err(_) => {
                self.stop().await;
                Findings::Unbatchable(format!("the check for independent rows took over {} s", patience.as_secs()))
            }
        }
    }

    /// The worker, for further use, unless it has been lost.
    pub fn into_link(self) -> Option<Link> {
        self.link.ok()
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

/// This runs on a thread that tenants share, so what it makes up and compares is kept small.
impl probe::Subject for Scratch {
    const MAX_ROW_ELEMENTS: usize = 1 << 20;

    async fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let (outputs, _) = Scratch::run(self, inputs).await?;
        let is_small = batch::size_in_bytes(&outputs) <= MAX_COMPARED_BYTES;
        is_small.then_some(outputs).ok_or_else(|| "the model's outputs are too large to compare".into())
    }
}

/// Why a worker did not do as it was asked, in a form that is fit to store and show.
pub(crate) fn reason_in(report: Report) -> String {
    match report {
        Report::Failed(reason) => {
            let is_traceback = reason.contains("  File \"");
            let is_unfit = |c: char| c.is_control() && !(c == '\n' && is_traceback);
            reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].replace(is_unfit, " ")
        }
        Report::Loaded(_) => "its inputs or outputs are not those that it was deployed with".into(),
        _ => SENSELESS.into(),
    }
}
