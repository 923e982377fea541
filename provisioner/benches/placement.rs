//! How long placing takes, and how many GPUs packing saves. Run it with `cargo bench -p anser-provisioner`.

use std::{process::ExitCode, time::Instant};

use anser_base::{Name, TenantId, WorkloadId};
use anser_provisioner::{
    Gpu, Machine, Resources,
    placement::{Holder, Pool, Tenure, Waiter, schedule},
};
use fastrand::Rng;

const ROUNDS: u64 = 5;

fn machines() -> Vec<Machine> {
    let gpu =
        |index: u8| Gpu { id: index.to_string(), kind: Name::fixed("h100"), has_fractions: true, iommu_group: None };
    let machine = |name: u8| Machine {
        name: name.to_string(),
        cpu_millis: 192_000,
        memory_bytes: 2 << 40,
        gpus: (0..8).map(gpu).collect(),
        ..Machine::default()
    };
    (0..125).map(machine).collect()
}

fn resources(rng: &mut Rng, shares: &[u32]) -> Resources {
    let gpu_millis = shares[rng.usize(0..shares.len())];
    Resources {
        cpu_millis: rng.u32(5..40) * 100,
        memory_bytes: rng.u64(1..32) << 30,
        gpu_millis,
        gpu_type: Some(Name::fixed("h100")),
        ..Resources::default()
    }
}

/// 10,000 jobs of 100 tenants, nearly all of different sizes, on 1,000 empty GPUs.
fn seconds_to_place(seed: u64) -> f64 {
    let (mut rng, machines, tenants) = (Rng::with_seed(seed), machines(), [(); 100].map(|()| TenantId::generate()));
    let waiter = |_| Waiter {
        id: WorkloadId::generate(),
        tenant: tenants[rng.usize(0..100)],
        resources: resources(&mut rng, &[50, 100, 100, 250, 250, 500, 1000, 2000, 8000]),
        nodes: anser_provisioner::placement::Nodes::ONE,
        priority: rng.i32(0..3),
        is_preemptible: rng.bool(),
        is_overdue: rng.u8(0..100) == 0,
        only: None,
    };
    let (waiters, start) = ((0..10_000).map(waiter).collect::<Vec<_>>(), Instant::now());
    let decisions = schedule(&machines, &[], &[], &waiters, |_| [u64::MAX; 3]);
    assert!(decisions.start.len() > 500 && decisions.start.len() + decisions.wait.len() == waiters.len());
    start.elapsed().as_secs_f64()
}

/// A day of 20 tenants that share no GPU. Each minute a quiet model comes for 1 to 12 hours, and a small job for up to 2.
fn share_of_gpus_saved(seed: u64) -> f64 {
    let (mut rng, machines, tenants) = (Rng::with_seed(seed), machines(), [(); 20].map(|()| TenantId::generate()));
    let (mut running, mut packed, mut one_each) = (Vec::<(u32, Holder)>::new(), 0, 0);
    for minute in 0..1440 {
        running.retain(|(end, _)| *end > minute);
        let mut pool = Pool::new(&machines, &[], running.iter().map(|(_, holder)| holder));
        for (shares, minutes) in [([100, 125, 250, 500], 60..720), ([250, 500, 500, 1000], 5..120)] {
            let (tenant, resources) = (tenants[rng.usize(0..20)], resources(&mut rng, &shares));
            let placement = pool.place(tenant, &resources, None).expect("the trace is smaller than the pool");
            running.push((minute + rng.u32(minutes), Holder { tenant, resources, placement, tenure: Tenure::Firm }));
        }
        (packed, one_each) = (packed.max(pool.gpus_in_use()), one_each.max(running.len()));
    }
    1.0 - packed as f64 / one_each as f64
}

fn main() -> ExitCode {
    let median = |measure: fn(u64) -> f64| {
        let mut figures: Vec<_> = (0..ROUNDS).map(measure).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    let (seconds, saved) = (median(seconds_to_place), median(share_of_gpus_saved));
    println!("10,000 jobs are placed on 1,000 GPUs in {seconds:.3} s (target: under 1)");
    println!("packing needs {:.0}% fewer GPUs at the peak than one each (target: 40%)", saved * 100.0);
    if seconds < 1.0 && saved >= 0.4 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
