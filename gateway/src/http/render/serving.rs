use anser_client::types;
use anser_serving::{self as serving, Engine, State};
use anser_tensor::{Execution, Precision, Provider, Signature, TensorSpec};

pub fn signature(signature: &Signature) -> types::Signature {
    let spec = |spec: &TensorSpec| types::TensorSpec {
        name: spec.name.clone(),
        datatype: spec.datatype.to_string(),
        shape: spec.wire_shape(),
    };
    types::Signature {
        inputs: signature.inputs.iter().map(spec).collect(),
        outputs: signature.outputs.iter().map(spec).collect(),
        open_inputs: signature.open_inputs,
        open_outputs: signature.open_outputs,
    }
}

fn engine(engine: Engine) -> types::Engine {
    match engine {
        Engine::Onnx => types::Engine::Onnx,
        Engine::Xgboost => types::Engine::Xgboost,
        Engine::Python => types::Engine::Python,
        Engine::Pytorch => types::Engine::Pytorch,
        Engine::Torchscript => types::Engine::Torchscript,
        Engine::Tensorflow => types::Engine::Tensorflow,
        Engine::Paddle => types::Engine::Paddle,
        Engine::Joblib => types::Engine::Joblib,
        Engine::Caffe => types::Engine::Caffe,
        Engine::Server => types::Engine::Server,
        Engine::OpenAi => types::Engine::Openai,
    }
}

fn program(serving::Program { engine, setup, installs, server, .. }: serving::Program) -> types::Program {
    let types::Setup { image, image_secret, environment, variables, secrets, volumes, .. } =
        super::workloads::setup(setup);
    let install = Some(installs);
    let common =
        types::Program { install, image, image_secret, environment, variables, secrets, volumes, ..Default::default() };
    let Some(server) = server else { return common };
    types::Program {
        preset: server.preset.map(|preset| match preset {
            serving::Preset::Vllm => types::Preset::Vllm,
            serving::Preset::LlamaCpp => types::Preset::LlamaCpp,
        }),
        command: server.command,
        port: Some(server.port),
        health_path: Some(server.health_path),
        openai: Some(engine == Engine::OpenAi),
        concurrency: Some(server.concurrency),
        max_tokens: Some(server.max_tokens),
        ..common
    }
}

pub fn model(model: serving::Model) -> types::Model {
    let serving::Model { name, latest_version, version_count, size_bytes, created_at } = model;
    types::Model { name: name.to_string(), latest_version, version_count, size_bytes, created_at }
}

pub fn version(version: serving::Version) -> types::ModelVersion {
    let file = |serving::ModelFile { path, size_bytes, sha256 }| types::ModelFile { path, size_bytes, sha256 };
    types::ModelVersion {
        model: version.model.to_string(),
        version: version.number,
        engine: engine(version.engine),
        main_file: version.main_file,
        program: version.program.map(program),
        files: version.files.into_iter().map(file).collect(),
        size_bytes: version.size_bytes,
        signature: version.signature.as_ref().map(signature),
        lineage: version.lineage.map(super::lineage),
        created_at: version.created_at,
    }
}

pub fn endpoint(
    serving::Endpoint { stable, candidate: trying, previous, created_at }: serving::Endpoint,
) -> types::Endpoint {
    let ((state, failure, metrics), options) = (status(&stable), &stable.options);
    let serving::Status { ready_replicas, scaling_reason, .. } = stable.status();
    types::Endpoint {
        name: stable.name.to_string(),
        model: stable.model.to_string(),
        version: stable.version,
        engine: engine(stable.engine()),
        state,
        failure,
        signature: signature(&stable.signature),
        batching: match options.batching {
            serving::Batching::Auto => types::Batching::Auto,
            serving::Batching::On => types::Batching::On,
            serving::Batching::Off => types::Batching::Off,
        },
        batched: stable.unbatched_reason().is_none(),
        unbatched_reason: stable.unbatched_reason().map(Into::into),
        max_batch_rows: options.max_batch_rows,
        latency_target_ms: options.latency_target_ms,
        timeout_ms: options.timeout_ms,
        max_queue: options.max_queue,
        max_wait_ms: options.max_wait_ms,
        min_replicas: options.min_replicas,
        max_replicas: options.max_replicas,
        idle_timeout_seconds: options.idle_timeout_seconds,
        resources: Some(&stable.resources).filter(|resources| !resources.is_empty()).map(resources),
        labels: options.labels.0.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
        execution: execution(stable.execution()),
        tuned_at: stable.tuning().ok().map(|tuning| tuning.tuned_at),
        ready_replicas,
        batch_size: stable.batch_size() as u32,
        scaling_reason: if scaling_reason.is_empty() { "started with one replica".into() } else { scaling_reason },
        metrics,
        candidate: trying.map(|(revision, traffic)| candidate(&revision, traffic)),
        previous: previous.map(|(model, version)| types::VersionName { model: model.to_string(), version }),
        created_at,
        deployed_at: stable.deployed_at,
    }
}

fn resources(resources: &serving::Resources) -> types::Resources {
    types::Resources {
        cpu: f64::from(resources.cpu_millis) / 1000.0,
        memory_bytes: resources.memory_bytes,
        gpu: f64::from(resources.gpu_millis) / 1000.0,
        gpu_type: resources.gpu_type.as_ref().map(ToString::to_string),
        isolation: super::isolation(resources.isolation),
    }
}

fn execution(Execution { provider, precision, threads }: Execution) -> types::Execution {
    types::Execution {
        provider: match provider {
            Provider::Cpu => types::Provider::Cpu,
            Provider::OpenVino => types::Provider::OpenVino,
            Provider::Cuda => types::Provider::Cuda,
            Provider::TensorRt => types::Provider::TensorRt,
        },
        precision: match precision {
            Precision::Original => types::Precision::Original,
            Precision::Int8 => types::Precision::Int8,
        },
        threads: threads.map(|threads| threads as u32),
    }
}

pub fn tuning(tuning: &serving::Tuning) -> types::Tuning {
    let measurement = |measured: &serving::Measurement| types::Measurement {
        batch_rows: measured.batch_rows as u32,
        rows_per_second: measured.rows_per_second,
        one_row_ms: measured.one_row.as_secs_f64() * 1000.0,
        relative_error: measured.relative_error,
    };
    let attempt = |attempt: &serving::Attempt| types::TuningAttempt {
        execution: execution(attempt.execution),
        measurement: attempt.outcome.as_ref().ok().map(measurement),
        failure: attempt.outcome.clone().err(),
    };
    types::Tuning {
        hardware: tuning.hardware.clone(),
        tuned_at: tuning.tuned_at,
        tolerance: tuning.tolerance,
        own_sample: tuning.has_own_sample,
        before: attempt(&tuning.before),
        after: attempt(&tuning.after),
        unbatched_reason: tuning.unbatched_reason.clone(),
        attempts: tuning.attempts.iter().map(attempt).collect(),
    }
}

fn candidate(revision: &serving::Revision, traffic: serving::Traffic) -> types::Candidate {
    let (mode, percent) = match traffic {
        serving::Traffic::Canary(percent) => (types::CandidateMode::Canary, percent),
        serving::Traffic::Shadow(percent) => (types::CandidateMode::Shadow, percent),
    };
    let (state, failure, metrics) = status(revision);
    types::Candidate {
        model: revision.model.to_string(),
        version: revision.version,
        mode,
        percent,
        state,
        failure,
        metrics,
    }
}

fn status(revision: &serving::Revision) -> (types::EndpointState, Option<String>, types::EndpointMetrics) {
    let metrics = revision.status().metrics;
    let metrics = types::EndpointMetrics {
        requests: metrics.requests,
        failures: metrics.failures,
        refusals: metrics.refusals,
        missed_latency_target: metrics.missed_latency_target,
        runs: metrics.runs,
        rows: metrics.rows,
        largest_run_rows: metrics.largest_run_rows,
        queue_seconds: metrics.queue_time.as_secs_f64(),
        run_seconds: metrics.run_time.as_secs_f64(),
    };
    match revision.state() {
        State::Asleep => (types::EndpointState::Idle, None, metrics),
        State::Loading => (types::EndpointState::Loading, None, metrics),
        State::Ready => (types::EndpointState::Ready, None, metrics),
        State::Failed(reason) => (types::EndpointState::Failed, Some(reason), metrics),
    }
}

pub fn series(points: &[serving::Point]) -> types::MetricSeries {
    let rate = |count: u64| count as f64 / serving::POINT_INTERVAL.as_secs_f64();
    let mean = |sum: f64, count: u64| (count > 0).then(|| sum / count as f64);
    let point = |&serving::Point { time, version, counts }| types::MetricPoint {
        time,
        version,
        requests_per_second: rate(counts.requests),
        errors_per_second: rate(counts.errors),
        mean_queue_ms: mean(counts.queue_time.as_secs_f64() * 1000.0, counts.requests),
        mean_run_ms: mean(counts.run_time.as_secs_f64() * 1000.0, counts.runs),
        mean_batch_rows: mean(counts.rows as f64, counts.runs),
    };
    types::MetricSeries {
        interval_seconds: serving::POINT_INTERVAL.as_secs(),
        items: points.iter().map(point).collect(),
        next: None,
    }
}
