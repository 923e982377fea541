use anser_base::{EndpointId, Name};
use anser_tensor::{
    Datatype, Dim, Tensor, TensorSpec,
    frame::{Command, Control, HEADER_BYTES, Header},
};
use bytes::{Buf, Bytes};

use super::*;
use crate::{
    Batching, Options,
    revision::{Blueprint, Source},
};

const TIMEOUT: Duration = Duration::from_secs(10);

/// A batcher, with the test playing its worker and its clock. The model is the identity.
struct Bench {
    batcher: Batcher,
    now: Instant,
}

type Waiting = oneshot::Receiver<Answer>;

fn signature() -> Signature {
    let specs = vec![TensorSpec {
        name: "x".into(),
        datatype: Datatype::Uint8,
        dims: Some(vec![Dim::Variable("n".into()); 2]),
    }];
    Signature { inputs: specs.clone(), outputs: specs, ..Signature::default() }
}

fn tensor(rows: usize, width: usize, value: u8) -> Vec<Tensor> {
    vec![Tensor::new(Datatype::Uint8, [rows, width][..].into(), vec![value; rows * width].into()).unwrap()]
}

fn code(waiting: &mut Waiting) -> Option<Result<(), Code>> {
    waiting.try_recv().ok().map(|answer| answer.map(drop).map_err(|error| error.code))
}

impl Bench {
    fn new(lanes: usize) -> Self {
        Self {
            batcher: Batcher::new(WorkerLimits {
                run_lanes: lanes,
                load_timeout: Duration::from_mins(1),
                memory_budget: 3 << 20,
            }),
            now: Instant::now(),
        }
    }

    fn add(&mut self, max_batch_rows: u32) -> Slot {
        self.add_with(Options { batching: Batching::Auto, max_batch_rows, timeout_ms: 10_000, ..Options::default() })
    }

    /// The worker has room for three.
    fn add_with(&mut self, options: Options) -> Slot {
        let instant = frame::Timings { single: Duration::from_micros(1), rows: 6, batch: Duration::from_micros(2) };
        let revision = Revision::new(Blueprint {
            endpoint: EndpointId::generate(),
            name: Name::fixed("model"),
            model: Name::fixed("model"),
            version_id: anser_base::VersionId::generate(),
            version: 1,
            deployed_at: Default::default(),
            source: Source {
                folder: "folder".into(),
                main_file: "model.onnx".into(),
                size_bytes: 0,
                execution: Default::default(),
                program: None,
            },
            signature: signature(),
            options,
            resources: Default::default(),
            trial_findings: Findings::Independent(instant),
            tuning: None,
        });
        let slot = revision.slot;
        self.batcher.add(Arrival { revision, state: Arc::default(), on_loaded: None, is_first: true }, self.now);
        slot
    }

    fn loaded(lanes: usize, caps: &[u32]) -> (Self, Vec<Slot>) {
        let mut bench = Self::new(lanes);
        let slots = caps.iter().map(|&cap| bench.add(cap)).collect();
        bench.work_until_idle();
        (bench, slots)
    }

    fn ask(&mut self, slot: Slot, inputs: Vec<Tensor>, timeout: Duration) -> Waiting {
        let (reply, waiting) = oneshot::channel();
        let job = Job::new(inputs, self.now, self.now + timeout, Caller { reply, permit: None, charge: None });
        self.batcher.push(slot, job, self.now);
        waiting
    }

    /// What the worker is sent now. Callers hear of the jobs that have ended.
    fn commands(&mut self) -> Vec<(FrameId, Command)> {
        let (mut out, mut commands) = (Vec::new(), Vec::new());
        self.batcher.dispatch(self.now, &mut out);
        self.batcher.ended.drain(..).for_each(|ended| ended.caller.answer(ended.answer));
        let mut out = Bytes::from(out);
        while let Some(header) = out.first_chunk() {
            let header = Header::decode(header).unwrap();
            out.advance(HEADER_BYTES);
            commands.push((header.id, Command::decode(header, out.split_to(header.length)).unwrap()));
        }
        commands
    }

    fn reply(&mut self, (id, command): &(FrameId, Command)) {
        let reply = match command {
            Command::Control(Control::Load { .. }) => Reply::Control(Report::Loaded(signature())),
            Command::Control(_) => Reply::Control(Report::Done),
            Command::Run { requests, .. } => ran(requests.iter().cloned().map(answered).collect()),
        };
        self.batcher.receive(*id, reply, self.now).unwrap();
    }

    /// Returns each run: its replica, and the first value of each of its requests.
    fn work_until_idle(&mut self) -> Vec<(Slot, Vec<u8>)> {
        let mut runs = Vec::new();
        while let commands = self.commands()
            && !commands.is_empty()
        {
            commands.iter().for_each(|command| self.reply(command));
            runs.extend(commands.iter().filter_map(|(_, command)| run_in(command)));
        }
        runs
    }

    /// Lets time pass, with a sweep whenever the batcher asks for one.
    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.batcher.next_deadline().filter(|&deadline| deadline <= end) {
            self.now = self.now.max(deadline);
            assert!(!self.batcher.sweep(self.now));
        }
        self.now = end;
    }

    fn is_loaded(&self, slot: Slot) -> bool {
        self.batcher.residents[&slot].revision.status().ready_replicas == 1
    }

    /// Works, but dies whenever a run holds `poison`. Returns how often it died.
    fn work_with_poison(&mut self, poison: u8) -> usize {
        let mut deaths = 0;
        while let commands = self.commands()
            && !commands.is_empty()
        {
            if commands.iter().filter_map(|(_, command)| run_in(command)).any(|(_, values)| values.contains(&poison)) {
                deaths += 1;
                self.batcher.worker_lost(&Loss::Died("signal 11".into()), self.now);
            } else {
                commands.iter().for_each(|command| self.reply(command));
            }
        }
        deaths
    }
}

fn answered(outputs: Vec<Tensor>) -> Outcome {
    Outcome::Answered { outputs, tokens: 0 }
}

fn ran(outcomes: Vec<Outcome>) -> Reply {
    Reply::Ran(BatchResult { runs: 1, engine_time: Duration::from_micros(1), outcomes })
}

fn run_in(command: &Command) -> Option<(Slot, Vec<u8>)> {
    let Command::Run { slot, requests } = command else { return None };
    Some((*slot, requests.iter().map(|inputs| inputs[0].data()[0]).collect()))
}

#[test]
fn an_idle_replica_never_waits_and_what_queued_meanwhile_is_the_next_batch() {
    let (mut bench, slots) = Bench::loaded(4, &[3]);
    let mut waiting = vec![bench.ask(slots[0], tensor(1, 2, 0), TIMEOUT)];
    let first = bench.commands().remove(0);
    assert_eq!(run_in(&first.1), Some((slots[0], vec![0])));

    waiting.extend((1..=4).map(|value| bench.ask(slots[0], tensor(1, 2, value), TIMEOUT)));
    assert!(bench.commands().is_empty());
    bench.reply(&first);
    assert_eq!(bench.work_until_idle(), [(slots[0], vec![1, 2, 3]), (slots[0], vec![4])]);
}

#[test]
fn replicas_take_turns_and_no_shape_starves() {
    let (mut bench, slots) = Bench::loaded(1, &[2, 2]);
    let (busy, quiet) = (slots[0], slots[1]);
    let mut waiting: Vec<_> = [(16, 1), (20, 2), (16, 3), (16, 4), (20, 5)]
        .map(|(width, value)| bench.ask(busy, tensor(1, width, value), TIMEOUT))
        .into();
    waiting.push(bench.ask(quiet, tensor(1, 16, 6), TIMEOUT));
    assert_eq!(bench.work_until_idle(), [(busy, vec![1, 3]), (quiet, vec![6]), (busy, vec![2, 5]), (busy, vec![4])]);
}

#[test]
fn expired_and_abandoned_jobs_never_run() {
    let (mut bench, slots) = Bench::loaded(1, &[8]);
    let timeouts = [Duration::from_millis(10), TIMEOUT, TIMEOUT, Duration::from_millis(10)];
    let mut waiting: Vec<_> =
        (0..).zip(timeouts).map(|(value, timeout)| bench.ask(slots[0], tensor(1, 1, value), timeout)).collect();
    drop(waiting.remove(2));
    bench.now += Duration::from_millis(10);

    assert_eq!(bench.work_until_idle(), [(slots[0], vec![1])]);
    let late = Some(Err(Code::DeadlineExceeded));
    assert_eq!(waiting.iter_mut().map(code).collect::<Vec<_>>(), [late, Some(Ok(())), late]);
}

#[test]
fn a_job_times_out_inside_a_run_and_the_run_is_hung_only_at_the_endpoints_timeout() {
    let (mut bench, slots) = Bench::loaded(2, &[8, 8]);
    let mut hasty = bench.ask(slots[0], tensor(1, 1, 0), Duration::from_secs(1));
    bench.commands();
    bench.now += Duration::from_secs(1);
    assert!(bench.batcher.next_deadline().is_some_and(|deadline| deadline <= bench.now));
    assert!(!bench.batcher.sweep(bench.now));

    let mut bystander = bench.ask(slots[1], tensor(1, 1, 1), TIMEOUT);
    bench.commands();
    assert_eq!(code(&mut hasty), Some(Err(Code::DeadlineExceeded)));
    bench.now += Duration::from_secs(9);
    assert!(bench.batcher.sweep(bench.now));
    bench.batcher.worker_lost(&Loss::Stopped, bench.now);
    assert_eq!(bench.work_until_idle(), [(slots[1], vec![1])]);
    assert_eq!(code(&mut bystander), Some(Ok(())));
}

#[test]
fn only_the_job_that_kills_its_worker_fails() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut bench, slots) = Bench::loaded(rng.usize(1..5), &[64, 64, 64]);
        let (count, poison) = (rng.u8(1..30), rng.u8(0..30));
        let mut ask = |value| {
            let inputs = tensor(rng.usize(1..3), 2, value);
            (inputs.clone(), bench.ask(slots[rng.usize(0..3)], inputs, TIMEOUT))
        };
        let asked: Vec<_> = (0..count).map(&mut ask).collect();

        assert_eq!(bench.work_with_poison(poison), if poison < count { 2 } else { 0 }, "seed {seed}");
        for (value, (inputs, mut waiting)) in (0..).zip(asked) {
            let expected = if value == poison { Err(Code::WorkerFailed) } else { Ok(inputs) };
            let answer = waiting.try_recv().unwrap().map(|outputs| outputs.tensors);
            assert_eq!(answer.map_err(|error| error.code), expected, "seed {seed}");
        }
    }
}

#[test]
fn a_model_that_kills_its_worker_while_loading_is_set_aside_and_tried_again_later() {
    let mut bench = Bench::new(1);
    let (bad, good) = (bench.add(8), bench.add(8));
    let mut first = bench.ask(bad, tensor(1, 1, 0), TIMEOUT);
    for _ in 0..2 {
        assert!(matches!(bench.commands()[..], [(_, Command::Control(Control::Load { slot, .. }))] if slot == bad));
        bench.batcher.worker_lost(&Loss::Died("signal 11".into()), bench.now);
    }
    let (mut refused, _served) = (bench.ask(bad, tensor(1, 1, 1), TIMEOUT), bench.ask(good, tensor(1, 1, 2), TIMEOUT));
    assert_eq!(bench.work_until_idle(), [(good, vec![2])]);
    assert_eq!([code(&mut first), code(&mut refused)], [Some(Err(Code::Unavailable)); 2]);

    bench.now += Duration::from_secs(5);
    let _retried = bench.ask(bad, tensor(1, 1, 3), TIMEOUT);
    assert_eq!(bench.work_until_idle(), [(bad, vec![3])]);
}

#[test]
fn an_answer_with_no_room_is_asked_for_again_alone() {
    let (mut bench, slots) = Bench::loaded(1, &[8]);
    let mut waiting: Vec<_> = (0..2).map(|value| bench.ask(slots[0], tensor(1, 1, value), TIMEOUT)).collect();
    let (id, _) = bench.commands().remove(0);
    waiting.push(bench.ask(slots[0], tensor(1, 1, 2), TIMEOUT));
    bench.batcher.receive(id, ran(vec![answered(tensor(1, 1, 0)), Outcome::NoRoom]), bench.now).unwrap();
    assert_eq!(bench.work_until_idle(), [(slots[0], vec![1]), (slots[0], vec![2])]);
}

#[test]
fn a_reply_that_does_not_fit_is_a_breach_and_reaches_no_caller() {
    let (mut bench, slots) = Bench::loaded(1, &[8]);
    let mut waiting = bench.ask(slots[0], tensor(1, 1, 0), TIMEOUT);
    let (id, _) = bench.commands().remove(0);
    let other_type = vec![Tensor::new(Datatype::Int8, [1, 1][..].into(), vec![0].into()).unwrap()];
    for lie in [
        ran(vec![]),
        ran(vec![answered(vec![])]),
        ran(vec![answered(other_type)]),
        ran(vec![Outcome::NoRoom]),
        Reply::Control(Report::Done),
    ] {
        assert!(bench.batcher.receive(id, lie, bench.now).is_err());
    }
    assert!(bench.batcher.receive(FrameId(id.0 + 1), ran(vec![answered(tensor(1, 1, 0))]), bench.now).is_err());
    bench.commands();
    assert_eq!(code(&mut waiting), None);
}

#[test]
fn case_17_calls_at_zero_replicas_share_one_load_and_the_idle_clock_starts_at_ready() {
    let mut bench = Bench::new(1);
    let slot = bench.add_with(Options { idle_timeout_seconds: 2, ..Options::default() });
    bench.work_until_idle();
    bench.wait(Duration::from_secs(2));
    assert!(!bench.batcher.needs_worker());
    bench.batcher.worker_lost(&Loss::Stopped, bench.now);
    assert!(!bench.batcher.needs_worker());

    let mut waiting: Vec<_> = (0..50).map(|value| bench.ask(slot, tensor(1, 1, value), TIMEOUT)).collect();
    let load = bench.commands();
    assert!(matches!(load[..], [(_, Command::Control(Control::Load { .. }))]));
    bench.wait(Duration::from_secs(5));
    assert!(bench.commands().is_empty());
    bench.reply(&load[0]);
    bench.work_until_idle();
    assert!(waiting.iter_mut().all(|waiting| code(waiting) == Some(Ok(()))));

    bench.wait(Duration::from_millis(1999));
    assert!(bench.is_loaded(slot));
    bench.wait(Duration::from_millis(1));
    assert!(!bench.is_loaded(slot));
}

#[test]
fn the_least_recently_used_model_makes_way_unless_it_has_a_minimum() {
    let mut bench = Bench::new(1);
    let slots = [1, 0, 0, 0].map(|min_replicas| bench.add_with(Options { min_replicas, ..Options::default() }));
    bench.work_until_idle();
    let mut call = |index: usize| {
        bench.wait(Duration::from_secs(1));
        let mut waiting = bench.ask(slots[index], tensor(1, 1, 0), TIMEOUT);
        bench.work_until_idle();
        assert_eq!(code(&mut waiting), Some(Ok(())));
        slots.map(|slot| bench.is_loaded(slot))
    };
    assert_eq!(call(1), [true, true, true, false]);
    assert_eq!(call(3), [true, true, false, true]);
    assert_eq!(call(2), [true, false, true, true]);

    bench.wait(Duration::from_hours(1));
    assert_eq!(slots.map(|slot| bench.is_loaded(slot)), [true, false, false, false]);
}
