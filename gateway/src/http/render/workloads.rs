use anser_client::types::{self, EnvironmentState, WorkloadKind, WorkloadState};
use anser_provisioner::{
    self as provisioner, Gpu, Isolation, Kind, Machine, Occupancy, Occupant, Readiness, Standing, State,
};

pub fn workload(it: provisioner::Workload) -> types::Workload {
    types::Workload {
        id: it.id.to_string(),
        tenant: it.tenant.to_string(),
        kind: kind(it.kind),
        name: it.name.to_string(),
        state: match it.state {
            State::Queued => WorkloadState::Queued,
            State::Starting => WorkloadState::Starting,
            State::Running if it.is_unknown => WorkloadState::Unknown,
            State::Running => WorkloadState::Running,
            State::Stopping => WorkloadState::Stopping,
            State::Succeeded => WorkloadState::Succeeded,
            State::Failed => WorkloadState::Failed,
            State::Cancelled => WorkloadState::Cancelled,
            State::Stopped => WorkloadState::Stopped,
        },
        reason: it.reason,
        cause: it.cause.map(|cause| cause.to_string()),
        exit_code: it.exit_code,
        command: it.command,
        setup: setup(it.setup),
        vm: it.vm.map(super::vm),
        priority: it.priority,
        preemptible: it.is_preemptible,
        nodes: it.nodes,
        sweep: it.sweep.map(|name| name.to_string()),
        attempts: it.attempts,
        billed_seconds: it.billed_seconds,
        output_bytes: it.output_bytes,
        created_at: it.created_at,
        started_at: it.started_at,
        ended_at: it.ended_at,
    }
}

pub fn isolation(it: Isolation) -> types::Isolation {
    match it {
        Isolation::Container => types::Isolation::Container,
        Isolation::Vm => types::Isolation::Vm,
    }
}

pub(super) fn setup(it: provisioner::Setup) -> types::Setup {
    let mount = |it: provisioner::Mount| types::Mount {
        volume: it.volume.to_string(),
        path: Some(it.path),
        read_only: it.is_read_only,
    };
    types::Setup {
        cpu: Some(f64::from(it.resources.cpu_millis) / 1000.0),
        memory_bytes: Some(it.resources.memory_bytes),
        gpu: Some(f64::from(it.resources.gpu_millis) / 1000.0),
        gpu_type: it.resources.gpu_type.map(|kind| kind.to_string()),
        isolation: Some(isolation(it.resources.isolation)),
        scratch_bytes: it.scratch_bytes,
        image: it.image,
        image_secret: it.image_secret.map(|name| name.to_string()),
        environment: it.environment.map(|name| name.to_string()),
        variables: it.variables,
        secrets: it.secrets.into_iter().map(|(variable, name)| (variable, name.to_string())).collect(),
        volumes: it.mounts.into_iter().map(mount).collect(),
        labels: it.labels.0.into_iter().map(|(name, value)| (name.to_string(), value)).collect(),
    }
}

pub fn volume(it: provisioner::Volume) -> types::Volume {
    types::Volume {
        name: it.name.to_string(),
        size_bytes: it.size_bytes,
        isolation: isolation(it.isolation),
        created_at: it.created_at,
    }
}

pub fn secret(provisioner::Secret { name, updated_at }: provisioner::Secret) -> types::Secret {
    types::Secret { name: name.to_string(), updated_at }
}

pub fn environment(it: provisioner::Environment) -> types::Environment {
    let (state, reason) = match it.readiness {
        Readiness::Building => (EnvironmentState::Building, None),
        Readiness::Ready => (EnvironmentState::Ready, None),
        Readiness::Failed(reason) => (EnvironmentState::Failed, Some(reason)),
    };
    types::Environment {
        name: it.name.to_string(),
        image: it.image,
        state,
        reason,
        shared: it.is_shared,
        created_at: it.created_at,
    }
}

pub fn offers(machines: Vec<Machine>) -> Vec<types::Offer> {
    let mut alike = std::collections::BTreeMap::<_, u32>::new();
    for machine in machines {
        let mut gpus = std::collections::BTreeMap::<_, u32>::new();
        machine.gpus.iter().for_each(|gpu| *gpus.entry(gpu.kind.to_string()).or_default() += 1);
        *alike.entry((isolation(machine.isolation), machine.cpu_millis, machine.memory_bytes, gpus)).or_default() += 1;
    }
    let offer = |((isolation, cpu_millis, memory_bytes, gpus), machines)| types::Offer {
        machines,
        isolation,
        cpu: cpu_millis as f64 / 1000.0,
        memory_bytes,
        gpus,
    };
    alike.into_iter().map(offer).collect()
}

fn kind(it: Kind) -> WorkloadKind {
    match it {
        // A replica has no row, and so is never shown.
        Kind::Job | Kind::Replica => WorkloadKind::Job,
        Kind::Workspace => WorkloadKind::Workspace,
        Kind::Build => WorkloadKind::Build,
        Kind::Vm => WorkloadKind::Vm,
    }
}

pub fn machine(Occupancy { machine, occupants }: Occupancy) -> types::Machine {
    let holder = |it: &Occupant| {
        let (kind, name) = it.workload.as_ref().map(|(of, name)| (kind(*of), name.to_string())).unzip();
        let share = f64::from(it.resources.gpu_millis.min(1000)) / 1000.0;
        types::GpuHolder { tenant: it.tenant.to_string(), kind, name, share }
    };
    let gpu = |gpu: Gpu| {
        let holders = occupants.iter().filter(|it| it.gpus.contains(&gpu.id)).map(holder).collect();
        types::MachineGpu { id: gpu.id, gpu_type: gpu.kind.to_string(), holders }
    };
    types::Machine {
        name: machine.name,
        isolation: isolation(machine.isolation),
        open: machine.standing == Standing::Open,
        cpu: machine.cpu_millis as f64 / 1000.0,
        memory_bytes: machine.memory_bytes,
        used_cpu: occupants.iter().map(|it| f64::from(it.resources.cpu_millis)).sum::<f64>() / 1000.0,
        used_memory_bytes: occupants.iter().map(|it| it.resources.footprint()).sum(),
        gpus: machine.gpus.into_iter().map(gpu).collect(),
    }
}
