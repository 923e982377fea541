//! Running the command, and holding its log and its result for whichever gateway asks.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    process::Child,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anser_base::Clock;
use anser_keeper::{
    Request,
    server::{Socket, Ward},
    wire,
};
use anser_provisioner::{Cause, Finish, Phase};
use parking_lot::{Condvar, Mutex};
use rustix::{
    fs::{FallocateFlags, fallocate},
    process::{Pid, Resource, Rlimit, Signal},
};
use serde::Deserialize;

use super::{
    Jail, Plan,
    disk_guard::{self, Measured},
    jail::Arguments,
    network::Uplink,
};

const CHUNK_BYTES: usize = 64 << 10;
const MEASURE_INTERVAL: Duration = Duration::from_millis(500);

/// What had to be opened while the keeper had its privileges.
pub struct Means {
    pub joiners: Vec<File>,
    pub memory_events: Option<File>,
    pub measured: Vec<Measured>,
    pub _uplink: Option<Uplink>,
}

pub struct Watch {
    plan: Plan,
    means: Means,
    log: File,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    phase: Phase,
    log_start: u64,
    log_bytes: u64,
    /// The jail's first process, while it lives. It leads the command's process group, and takes all the others with it.
    first: Option<Pid>,
    overflow: Option<&'static str>,
}

impl State {
    fn signal(&self, signal: Signal) {
        if let Some(first) = self.first {
            let _ = rustix::process::kill_process_group(first, signal);
            let _ = rustix::process::kill_process(first, signal);
        }
    }
}

#[derive(Deserialize)]
struct Started {
    #[serde(rename = "child-pid")]
    first: i32,
}

impl Watch {
    pub(super) fn new(plan: Plan, log: File, means: Means) -> Self {
        let state = State {
            phase: Phase::Waiting("unpacking its files".into()),
            log_start: 0,
            log_bytes: 0,
            first: None,
            overflow: None,
        };
        Self { plan, means, log, state: state.into(), changed: Condvar::new() }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    fn run(&self, jail: &Jail) -> io::Result<Finish> {
        let ((output, into_output), since) = (io::pipe()?, Clock::System.now());
        // A keeper that quit meanwhile would open the gate, and leave the jail running with no limits.
        let mut state = self.state.lock();
        let (mut bubblewrap, first) = self.spawn(jail, into_output)?;
        (state.phase, state.first) = (Phase::Running { since }, Some(first));
        drop(state);
        self.changed.notify_all();
        let (status, until) = thread::scope(|scope| {
            scope.spawn(|| self.copy_output(output, jail));
            scope.spawn(|| self.guard_disks());
            let ended = (bubblewrap.wait(), Clock::System.now());
            self.update(|state| state.first = None);
            ended
        });
        let exit_code = status?.code().unwrap_or(128 + Signal::KILL.as_raw());
        let overflow = self.state.lock().overflow;
        let cause = match () {
            () if exit_code != 0 && self.ran_out_of_memory() => Cause::OutOfMemory,
            () if exit_code != 0 && (overflow.is_some() || self.means.measured.iter().any(Measured::is_full)) => {
                Cause::OutOfDisk
            }
            () => Cause::Exited,
        };
        Ok(Finish {
            ran: Some((since, until)),
            cause,
            exit_code: Some(exit_code),
            detail: overflow.unwrap_or_default().into(),
        })
    }

    /// The jail is held back until its limits are in place.
    fn spawn(&self, jail: &Jail, output: io::PipeWriter) -> io::Result<(Child, Pid)> {
        let disks_are_bounded = self.means.measured.iter().all(|disk| disk.limit_bytes.is_none());
        let mut arguments = Arguments::new(jail, &self.plan.volumes, self.plan.uid.is_none(), disks_are_bounded)?;
        let ((report, into_report), (gate, mut into_gate)) = (io::pipe()?, io::pipe()?);
        let (into_report, gate) = (arguments.pass(into_report)?, arguments.pass(gate)?);
        arguments.add(["--info-fd", &into_report, "--block-fd", &gate]);
        let mut bubblewrap = arguments.command(&jail.command)?.stdout(output.try_clone()?).stderr(output).spawn()?;
        drop(arguments);
        let limit = || {
            let started = Started::deserialize(&mut serde_json::Deserializer::from_reader(report))?;
            let first = Pid::from_raw(started.first).ok_or(io::ErrorKind::InvalidData)?;
            self.means
                .joiners
                .iter()
                .try_for_each(|mut group| group.write_all(started.first.to_string().as_bytes()))?;
            let own = [(Resource::Data, jail.memory_bytes), (Resource::Nproc, jail.processes)];
            for (resource, most) in
                own.into_iter().filter(|_| self.means.joiners.is_empty()).chain([(Resource::Core, 0)])
            {
                let most = Some(rustix::process::getrlimit(resource).maximum.map_or(most, |hard| hard.min(most)));
                rustix::process::prlimit(Some(first), resource, Rlimit { current: most, maximum: most })?;
            }
            // If it has failed already, its log says why.
            let _ = into_gate.write_all(&[0]);
            Ok(first)
        };
        match limit() {
            Ok(first) => Ok((bubblewrap, first)),
            Err(error) => {
                // Closing the gate would open it.
                std::mem::forget(into_gate);
                bubblewrap.kill().and_then(|()| bubblewrap.wait()).and(Err(error))
            }
        }
    }

    fn copy_output(&self, mut output: impl Read, jail: &Jail) {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = output.read(&mut chunk) {
            let excess =
                self.state.lock().log_bytes.checked_sub(jail.log_bytes.saturating_sub(1)).filter(|&bytes| bytes > 0);
            let has_room = excess.is_none_or(|bytes| jail.log_rolls && self.forget_output(bytes).is_ok());
            if has_room && (&self.log).write_all(&chunk[..length]).is_ok() {
                self.update(|state| state.log_bytes += length as u64);
            }
            // Even throwing it away costs the keeper's time, which no cgroup limits.
            if excess.is_some() {
                thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// Frees the disk that the start of the log takes. The rest keeps its offsets.
    fn forget_output(&self, bytes: u64) -> io::Result<()> {
        self.state.lock().log_start = bytes;
        Ok(fallocate(&self.log, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, bytes)?)
    }

    /// Ends the jail if its disks grow where they must not.
    fn guard_disks(&self) {
        let (mut guard, mut took) = (disk_guard::Guard::new(&self.means.measured, &self.log), Duration::ZERO);
        loop {
            let (mut state, pause) = (self.state.lock(), MEASURE_INTERVAL.max(4 * took));
            if !self.changed.wait_while_for(&mut state, |state| state.first.is_some(), pause).timed_out() {
                return;
            }
            drop(state);
            let began = Instant::now();
            if let Some(why) = guard.check() {
                self.update(|state| state.overflow = Some(why));
                self.signal(Signal::KILL);
            }
            took = began.elapsed();
        }
    }

    fn ran_out_of_memory(&self) -> bool {
        let events =
            self.means.memory_events.as_ref().and_then(|file| io::read_to_string(file).ok()).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }

    fn send_log(&self, mut position: u64, mut socket: Socket) -> io::Result<()> {
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let mut state = self.state.lock();
            self.changed
                .wait_while(&mut state, |state| state.log_bytes <= position && !matches!(state.phase, Phase::Ended(_)));
            position = position.max(state.log_start);
            let length @ 1.. = self.log.read_at(&mut chunk, position)? else { return Ok(()) };
            drop(state);
            socket.write_all(&chunk[..length])?;
            position += length as u64;
        }
    }
}

impl Ward for Watch {
    /// The jail dies with the thread that starts it, so that thread waits for it.
    fn begin(self: Arc<Self>) -> io::Result<()> {
        let run = move || {
            let outcome =
                self.plan.jail.as_ref().ok_or(io::ErrorKind::Unsupported.into()).and_then(|jail| self.run(jail));
            let finish = outcome.unwrap_or_else(|error| {
                Finish::unstarted(Cause::CannotStart, format!("its sandbox has failed ({error})"))
            });
            self.update(|state| state.phase = Phase::Ended(finish));
        };
        thread::Builder::new().spawn(run).map(drop)
    }

    fn signal(&self, signal: Signal) {
        self.state.lock().signal(signal);
    }

    fn serve(&self, request: Request, mut socket: Socket) -> io::Result<()> {
        match request {
            Request::Log(skip) => self.send_log(skip, socket),
            Request::ProcessId => wire::answer(&mut socket, Ok(std::process::id())),
            Request::Watch => loop {
                let phase = self.state.lock().phase.clone();
                wire::answer(&mut socket, Ok(&phase))?;
                self.changed.wait_while(&mut self.state.lock(), |state| state.phase == phase);
            },
            Request::Quit => {
                // Held to the end, so that no jail starts now.
                let mut state = self.state.lock();
                state.signal(Signal::KILL);
                self.changed.wait_while(&mut state, |state| matches!(state.phase, Phase::Running { .. }));
                std::process::exit(0)
            }
            _ => wire::answer::<()>(&mut socket, Err(io::ErrorKind::Unsupported.into())),
        }
    }
}
