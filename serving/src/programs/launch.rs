//! Starting a replica's process, and watching it.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anser_base::{Code, Error, Result};
use anser_provisioner::{Keeper, NewProcess, Process, Resources, Setup, WORK, with_last_lines};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{Program, log::Log};
use crate::{
    link::{Launcher, Link},
    timesheet::{OnDuty, Timesheet},
};

/// Beyond its files.
const SCRATCH_BYTES: u64 = 10 << 30;
const LAST_BYTES: usize = 4096;
/// How long a process that has hung up gets to end, so that it can be told how.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);

/// What every replica of one version is started from.
pub(crate) struct Launch {
    pub program: Arc<Program>,
    pub version: u32,
    /// Absent if it has no files.
    pub folder: Option<PathBuf>,
    pub main_file: String,
    pub size_bytes: u64,
    /// What a replica may use, whether or not it pays for that.
    pub limits: Resources,
    pub log: Arc<Log>,
    pub timesheet: Arc<Timesheet>,
    pub python_code: &'static [u8],
    pub numpy: PathBuf,
    /// How long it may take to be ready, once it has its files.
    pub patience: Duration,
    /// The handler that a deploy has tried. It goes on as the first replica, as loading can take long.
    pub tried: Mutex<Option<Link>>,
}

pub(crate) struct Running {
    process: Process,
    follower: AbortOnDropHandle<String>,
    ending: Option<String>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    last_output: Vec<u8>,
    on_duty: Option<OnDuty>,
    is_dismissed: bool,
}

impl Seen {
    /// Its billing ends now, however long it takes to go.
    fn dismiss(&mut self) {
        (self.on_duty, self.is_dismissed) = (None, true);
    }
}

impl Launch {
    pub async fn start(&self, launcher: &Launcher) -> Result<Running> {
        let Launcher { tenant, driver, resources, config, .. } = launcher;
        launcher.check_funds()?;
        let mut setup = Setup {
            resources: self.limits.clone(),
            scratch_bytes: Some(self.size_bytes + self.size_bytes / 8 + SCRATCH_BYTES),
            ..self.program.setup.clone()
        };
        if let Some(environment) = self.program.environment()? {
            setup = Setup { environment: Some(environment), image: None, image_secret: None, ..setup };
        }
        setup.variables.insert("ANSER_MODEL".into(), WORK.into());
        setup.variables.extend(self.program.server.as_ref().map(|server| ("PORT".into(), server.port.to_string())));
        let new = NewProcess {
            tenant: *tenant,
            command: self.command(&self.limits, config.reply_bytes),
            setup,
            is_unreserved: resources.is_empty(),
            code: if self.program.server.is_some() { &[] } else { self.python_code },
            folder: self.folder.clone(),
        };
        let process = Arc::clone(driver).start_process(new).await.map_err(as_failed_deploy)?;

        let (seen, mut log) = (Arc::<Mutex<Seen>>::default(), self.log.writer(self.version));
        let (id, payer, starter, listener) = (process.id(), launcher.clone(), Arc::clone(&seen), Arc::clone(&seen));
        let payer = Launcher { program: None, ..payer };
        let is_alive = move |is_alive: bool| {
            let Seen { on_duty, is_dismissed, .. } = &mut *starter.lock();
            let is_alive = is_alive && !*is_dismissed;
            *on_duty = on_duty.take().filter(|_| is_alive).or_else(|| is_alive.then(|| payer.clock_in(id)).flatten());
        };
        let write = move |output: &[u8]| {
            let last = &mut listener.lock().last_output;
            last.extend_from_slice(output);
            last.drain(..last.len().saturating_sub(LAST_BYTES));
            log.write(output);
        };
        let follower = AbortOnDropHandle::new(tokio::spawn(process.keeper().follow(is_alive, write)));
        Ok(Running { process, follower, ending: None, seen })
    }

    /// Adds a line of our own to the endpoint's log.
    pub fn note(&self, line: &str) {
        self.log.writer_as(format!("[v{}] ", self.version)).write(line.as_bytes());
    }
}

impl Running {
    pub fn keeper(&self) -> Keeper {
        self.process.keeper()
    }

    /// Returns once the command has ended, and says how. It is safe to drop this future and call again.
    pub async fn ended(&mut self) -> String {
        if self.ending.is_none() {
            self.ending = Some((&mut self.follower).await.unwrap_or_else(|_| "it is gone".into()));
        }
        self.ending.clone().unwrap_or_default()
    }

    /// Repeats `attempt` until it works. Its error says what is still lacking.
    pub async fn until_ready<T, F>(&mut self, patience: Duration, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, String>>,
    {
        let (began, mut lack) = (Instant::now(), String::from("it has not answered"));
        let attempts = async {
            loop {
                match attempt().await {
                    Ok(ready) => return ready,
                    Err(why) => lack = why,
                }
                tokio::time::sleep((began.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_secs(1)))
                    .await;
            }
        };
        let reason = tokio::select! {
            ready = tokio::time::timeout(patience, attempts) => match ready {
                Ok(ready) => return Ok(ready),
                Err(_) => None,
            },
            ending = self.ended() => Some(format!("it ended before it was ready: {ending}")),
        };
        Err(self
            .failure(&reason.unwrap_or_else(|| format!("it was not ready within {} s: {lack}", patience.as_secs()))))
    }

    pub fn failure(&self, reason: &str) -> Error {
        Code::DeployFailed.because(with_last_lines(reason, &self.seen.lock().last_output))
    }

    /// For one whose connection has been closed. Says how it ended.
    pub async fn let_end(mut self) -> String {
        self.seen.lock().dismiss();
        let ending = tokio::time::timeout(LAST_WORDS_TIME, self.ended()).await;
        let ending = self.failure(&ending.unwrap_or_else(|_| "it was stopped".into())).message;
        self.stop().await;
        ending
    }

    pub async fn stop(self) {
        self.seen.lock().dismiss();
        self.process.stop().await;
    }
}

/// What a program names may be wrong or gone, but that is no fault in the request that happened to start it.
pub(super) fn as_failed_deploy(error: Error) -> Error {
    match error.code {
        Code::InvalidRequest | Code::NotFound | Code::WorkerFailed => Code::DeployFailed.because(error.message),
        _ => error,
    }
}

/// A failure's first line. What follows is from the endpoint's log, which a key that can only call it must not read.
pub(crate) fn for_callers(error: Error) -> Error {
    let message = match error.message.split_once('\n') {
        Some((first, _)) => format!("{}; see the endpoint's log", first.trim_end_matches("; its log ends:")),
        None => error.message,
    };
    Error { code: if error.code == Code::DeployFailed { Code::Unavailable } else { error.code }, message, ..error }
}
