//! The metrics that are read from the server at the moment of collection. No label comes from a tenant.

use std::sync::{Arc, Weak, atomic::Ordering::Relaxed};

use anser_provisioner::Standing;
use opentelemetry::{
    KeyValue,
    metrics::{AsyncInstrument, Meter},
};

use super::Series;
use crate::server::App;

struct Reading<'a>(&'a dyn AsyncInstrument<f64>);

type Metric = (&'static str, &'static str, fn(&App, Reading));

const COUNTERS: [Metric; 5] = [
    ("anser_model_runs", "Runs of models", |app, it| it.is(app.serving.census().totals.runs)),
    ("anser_model_rows", "Rows in those runs", |app, it| it.is(app.serving.census().totals.rows)),
    ("anser_model_run_seconds", "The engines' time", |app, it| {
        it.0.observe(app.serving.census().totals.run_time.as_secs_f64(), &[]);
    }),
    ("anser_queue_seconds", "The time that requests waited for a run", |app, it| {
        it.0.observe(app.serving.census().totals.queue_time.as_secs_f64(), &[]);
    }),
    ("anser_worker_failures", "Workers that have died or hung", |app, it| it.is(app.serving.census().worker_failures)),
];

const GAUGES: [Metric; 13] = [
    ("anser_inference_in_flight", "Admitted requests", |app, it| it.is(app.serving.census().in_flight)),
    ("anser_replicas", "Loaded replicas", |app, it| it.is(app.serving.census().replicas)),
    ("anser_endpoints", "Endpoints that this gateway has workers for", |app, it| {
        let all = app.serving.census();
        it.by(
            "state",
            [("ready", all.ready), ("loading", all.loading), ("asleep", all.asleep), ("failed", all.failed)],
        );
    }),
    ("anser_usage_unsettled_records", "Usage that is in the journal and not yet in the database", |app, it| {
        it.is(app.billing.unsettled_records());
    }),
    ("anser_dependency_up", "Whether it answers", |app, it| {
        let states = [
            ("database", Some(app.health.database.load(Relaxed))),
            ("journal", Some(app.billing.can_record())),
            ("redis", app.cluster.is_redis_up()),
            ("storage", app.blobs.bucket().map(|_| app.health.bucket.load(Relaxed))),
        ];
        it.by("dependency", states.into_iter().filter_map(|(name, is_up)| Some((name, is_up?.into()))));
    }),
    ("anser_leader", "Whether this gateway leads", |app, it| it.is(app.cluster.is_leading().into())),
    ("anser_workloads", "Workloads that have not ended, on the leader", |app, it| {
        if app.cluster.is_leading() {
            it.by("state", app.health.workloads.lock().iter().map(|(state, count)| (state.to_string(), *count)));
        }
    }),
    ("anser_gpus", "Devices, on the leader", |app, it| {
        if app.cluster.is_leading() {
            let all: usize = app.provisioner.machines().iter().map(|machine| machine.gpus.len()).sum();
            let held = app.provisioner.gpus_held().min(all);
            it.by("state", [("free", (all - held) as u64), ("held", held as u64)]);
        }
    }),
    ("anser_machines", "Nodes and hosts, on the leader", |app, it| {
        use Standing::{Closed, Draining, Open, Silent};

        if app.cluster.is_leading() {
            let machines = app.provisioner.machines();
            let count = |(name, standing)| (name, machines.iter().filter(|it| it.standing == standing).count() as u64);
            it.by("state", [("open", Open), ("closed", Closed), ("draining", Draining), ("silent", Silent)].map(count));
        }
    }),
    ("anser_data_folder_free_bytes", "Room on its disk", |app, it| {
        app.data_dir.free_and_total_bytes().into_iter().for_each(|(free, _)| it.is(free));
    }),
    ("anser_data_folder_size_bytes", "The size of its disk", |app, it| {
        app.data_dir.free_and_total_bytes().into_iter().for_each(|(_, total)| it.is(total));
    }),
    ("anser_memory_resident_bytes", "The gateway's memory, without its workers'", |_, it| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse().ok());
        kib.into_iter().for_each(|kib: u64| it.is(kib << 10));
    }),
    ("anser_build_info", "The version", |_, it| it.by("version", [(env!("CARGO_PKG_VERSION"), 1)])),
];

pub(super) fn register(meter: &Meter, app: &Weak<App>, series: Arc<[Series]>) {
    let reader = |read: fn(&App, Reading)| {
        let app = Weak::clone(app);
        move |instrument: &dyn AsyncInstrument<f64>| {
            app.upgrade().into_iter().for_each(|app| read(&app, Reading(instrument)))
        }
    };
    for (name, about, read) in COUNTERS {
        meter.f64_observable_counter(name).with_description(about).with_callback(reader(read)).build();
    }
    for (name, about, read) in GAUGES {
        meter.f64_observable_gauge(name).with_description(about).with_callback(reader(read)).build();
    }
    // Unlike the histogram's, each of these series is there from the start, so an alert sees the first failure.
    let requests = meter.u64_observable_counter("anser_requests").with_description("Requests that have been answered");
    let read = move |instrument: &dyn AsyncInstrument<u64>| {
        series.iter().for_each(|it| instrument.observe(it.requests.load(Relaxed), &it.labels));
    };
    requests.with_callback(read).build();
}

impl Reading<'_> {
    fn is(&self, value: u64) {
        self.0.observe(value as f64, &[]);
    }

    fn by<T: Into<opentelemetry::Value>>(&self, label: &'static str, values: impl IntoIterator<Item = (T, u64)>) {
        values.into_iter().for_each(|(name, value)| self.0.observe(value as f64, &[KeyValue::new(label, name)]));
    }
}
