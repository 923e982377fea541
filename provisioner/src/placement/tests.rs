use std::{cmp::Reverse, collections::HashMap};

use anser_base::Name;

use super::*;
use crate::{Gpu, Isolation, Machine, Standing};

fn machine(name: usize, gpus: usize) -> Machine {
    let gpu = |index| Gpu {
        id: format!("{name}/{index}"),
        kind: Name::fixed("h100"),
        has_fractions: true,
        iommu_group: None,
    };
    Machine {
        name: name.to_string(),
        cpu_millis: 64_000,
        memory_bytes: 1 << 40,
        gpus: (0..gpus).map(gpu).collect(),
        ..Machine::default()
    }
}

fn waiter(tenant: TenantId, gpu_millis: u32) -> Waiter {
    let gpu_type = (gpu_millis > 0).then(|| Name::fixed("h100"));
    let resources = Resources { cpu_millis: 1000, memory_bytes: 1 << 30, gpu_millis, gpu_type, ..Resources::default() };
    Waiter {
        id: WorkloadId::generate(),
        tenant,
        resources,
        nodes: Nodes::ONE,
        priority: 0,
        is_preemptible: false,
        is_overdue: false,
        only: None,
    }
}

fn decide(machines: &[Machine], holders: &[Holder], waiters: &[Waiter]) -> Decisions {
    schedule(machines, &[], holders, waiters, |_| [u64::MAX; 3])
}

fn started(decisions: &Decisions) -> Vec<WorkloadId> {
    decisions.start.iter().map(|(id, _)| *id).collect()
}

fn running(machines: &[Machine], waiters: &[Waiter]) -> Vec<Holder> {
    let holder = |(id, placement)| {
        let waiter = waiters.iter().find(|waiter| waiter.id == id).unwrap();
        let tenure = if waiter.is_preemptible { Tenure::Preemptible(Reverse(id)) } else { Tenure::Firm };
        Holder { tenant: waiter.tenant, resources: waiter.resources.clone(), placement, tenure }
    };
    decide(machines, &[], waiters).start.into_iter().map(holder).collect()
}

#[test]
fn fractions_pack_and_only_a_trusted_type_is_shared_between_tenants() {
    let (machines, [acme, other]) = ([machine(0, 2)], [(); 2].map(|()| TenantId::generate()));
    let waiters = [waiter(acme, 250), waiter(acme, 750), waiter(acme, 1000)];
    assert_eq!(decide(&machines, &[], &waiters).start.len(), 3);

    let waiters = [waiter(acme, 250), waiter(other, 250), waiter(acme, 1000)];
    assert_eq!(decide(&machines, &[], &waiters).wait, [(waiters[2].id, Wait::Room)]);
    assert_eq!(schedule(&machines, &[Name::fixed("h100")], &[], &waiters, |_| [u64::MAX; 3]).wait, []);
}

#[test]
fn tenants_take_turns_and_each_ones_jobs_go_by_priority_within_its_quota() {
    let [early, late] = [(); 2].map(|()| TenantId::generate());
    let mut waiters: Vec<_> = [early, early, early, early, late, late].map(|tenant| waiter(tenant, 1000)).into();
    waiters[3].priority = 1;
    assert_eq!(started(&decide(&[machine(0, 4)], &[], &waiters)), [3, 4, 0, 5].map(|index| waiters[index].id));

    let limited = schedule(&[machine(0, 4)], &[], &[], &waiters[4..], |_| [u64::MAX, u64::MAX, 1000]);
    assert_eq!(limited.wait, [(waiters[5].id, Wait::Quota("GPUs"))]);
}

#[test]
fn small_jobs_pass_a_large_one_only_until_it_is_overdue() {
    let (machines, acme) = ([machine(0, 2)], TenantId::generate());
    let holders = running(&machines, &[waiter(acme, 1000)]);
    let mut waiters = [waiter(acme, 2000), waiter(acme, 1000), waiter(acme, 0)];
    assert_eq!(started(&decide(&machines, &holders, &waiters)), [waiters[1].id, waiters[2].id]);
    waiters[0].is_overdue = true;
    assert_eq!(started(&decide(&machines, &holders, &waiters)), [waiters[2].id]);
}

#[test]
fn only_as_many_are_preempted_as_must_be_and_only_once() {
    let (machines, acme) = ([machine(0, 2)], TenantId::generate());
    let cheap = [1000, 1000, 0].map(|gpus| Waiter { is_preemptible: true, ..waiter(acme, gpus) });
    let (mut holders, urgent) = (running(&machines, &cheap), [waiter(acme, 1000)]);
    assert_eq!(decide(&machines, &holders, &cheap[..1]).preempt, []);
    assert_eq!(decide(&machines, &holders, &urgent).preempt, [cheap[1].id]);

    holders[1].tenure = Tenure::Leaving;
    let next = decide(&machines, &holders, &urgent);
    assert_eq!((next.preempt, next.wait), (vec![], vec![(urgent[0].id, Wait::Handover)]));
}

#[test]
fn one_that_was_preempted_does_not_take_its_place_back() {
    let cheap = Waiter { is_preemptible: true, ..waiter(TenantId::generate(), 1000) };
    let waiters = [cheap, waiter(TenantId::generate(), 1000)];
    assert_eq!(started(&decide(&[machine(0, 1)], &[], &waiters)), [waiters[1].id]);
}

#[test]
fn a_closed_machine_is_waited_for() {
    let (machines, waiters) =
        ([Machine { standing: Standing::Closed, ..machine(0, 1) }], [waiter(TenantId::generate(), 1000)]);
    assert!(Pool::new(&machines, &[], []).could_fit(&waiters[0].resources));
    assert_eq!(decide(&machines, &[], &waiters).wait, [(waiters[0].id, Wait::Room)]);
}

#[test]
fn nothing_is_ever_overfilled_or_shared_between_tenants() {
    for seed in 0..50 {
        let (mut rng, tenants) = (fastrand::Rng::with_seed(seed), [(); 3].map(|()| TenantId::generate()));
        let machines: Vec<_> =
            (0..3).map(|name| Machine { cpu_millis: 9000, ..machine(name, rng.usize(0..5)) }).collect();
        let draw = |_| {
            let gpu_millis = [0, 100, 250, 600, 1000, 2000][rng.usize(0..6)];
            group(tenants[rng.usize(0..3)], [1, 1, 2, 5][rng.usize(0..4)], gpu_millis)
        };
        let waiters: Vec<_> = (0..40).map(draw).collect();
        let (holders, starts) = (running(&machines, &waiters), started(&decide(&machines, &[], &waiters)));
        for waiter in &waiters {
            let placed = starts.iter().filter(|&&id| id == waiter.id).count() as u32;
            assert!([0, waiter.nodes.count].contains(&placed), "seed {seed}");
        }
        let mut gpus = HashMap::new();
        for Holder { tenant, resources, placement, .. } in &holders {
            assert_eq!(placement.gpus.len() as u32, resources.gpu_millis.div_ceil(WHOLE), "seed {seed}");
            assert!(holders.iter().filter(|it| it.placement.machine == placement.machine).count() <= 9, "seed {seed}");
            for gpu in &placement.gpus {
                let (owner, used) = gpus.entry(gpu).or_insert((tenant, 0));
                *used += resources.gpu_millis.min(WHOLE);
                assert!(*owner == tenant && *used <= WHOLE, "seed {seed}");
            }
        }
    }
}

fn hypervisor(name: usize, iommu_groups: &[u32]) -> Machine {
    let mut machine = Machine { isolation: Isolation::Vm, ..machine(name, iommu_groups.len()) };
    machine.gpus.iter_mut().zip(iommu_groups).for_each(|(gpu, &group)| gpu.iommu_group = Some(group));
    machine
}

fn vm(gpus: u32) -> Waiter {
    let mut waiter = waiter(TenantId::generate(), gpus * WHOLE);
    waiter.resources.isolation = Isolation::Vm;
    waiter
}

#[test]
fn case_30_two_gpus_of_one_iommu_group_are_never_split_between_tenants() {
    let placed = |groups: &[u32], wishes: &[u32]| {
        let decisions = decide(&[hypervisor(0, groups)], &[], &wishes.iter().map(|&gpus| vm(gpus)).collect::<Vec<_>>());
        decisions.start.into_iter().map(|(_, placement)| placement.gpus.join(" ")).collect::<Vec<_>>()
    };

    assert_eq!(placed(&[7, 7], &[1, 1]), [""; 0]);
    assert_eq!(placed(&[7, 8, 7], &[1, 1, 2]), ["0/1", "0/0 0/2"]);
    assert_eq!(placed(&[6, 7, 7, 8], &[2, 1, 1]), ["0/1 0/2", "0/0", "0/3"]);
    assert_eq!(placed(&[6, 7, 7], &[3]), ["0/1 0/2 0/0"]);
}

#[test]
fn a_workload_gets_a_machine_of_its_own_isolation_and_the_one_that_has_its_disks() {
    let machines = [machine(0, 1), hypervisor(1, &[7]), hypervisor(2, &[7, 8])];
    let on = |waiter| decide(&machines, &[], &[waiter]).start.pop().map(|(_, placement)| placement.machine);

    assert_eq!([on(vm(1)), on(Waiter { only: Some("2".into()), ..vm(1) })], [Some("1".into()), Some("2".into())]);
    assert_eq!([on(waiter(TenantId::generate(), 2000)), on(Waiter { only: Some("1".into()), ..vm(2) })], [None, None]);
}

fn group(tenant: TenantId, count: u32, gpu_millis: u32) -> Waiter {
    Waiter { nodes: Nodes { count, is_together: false }, ..waiter(tenant, gpu_millis) }
}

#[test]
fn a_group_takes_the_fewest_machines_of_one_fabric() {
    let on = |name, gpus, fabric: &str| Machine { fabric: Some(fabric.into()), ..machine(name, gpus) };
    let machines = [on(0, 2, "a"), on(1, 4, "a"), on(2, 1, "a"), on(3, 3, "b"), on(4, 3, "b"), on(5, 2, "b")];
    let places = |count, is_together| {
        let waiter = Waiter { nodes: Nodes { count, is_together }, ..waiter(TenantId::generate(), 1000) };
        decide(&machines, &[], &[waiter]).start.into_iter().map(|(_, it)| it.machine).collect::<String>()
    };
    assert_eq!(
        [2, 4, 5, 8, 9, 16].map(|count| places(count, false)),
        ["00", "1111", "11112", "33344455", "111133300", ""]
    );
    assert_eq!([4, 5].map(|count| places(count, true)), ["1111", ""]);
}

#[test]
fn of_two_groups_that_each_need_the_whole_pool_one_starts_and_the_other_holds_nothing() {
    let machines = [machine(0, 2), machine(1, 2)];
    let waiters = [group(TenantId::generate(), 4, 1000), group(TenantId::generate(), 2, 2000)];
    let decisions = decide(&machines, &[], &waiters);
    assert_eq!((started(&decisions), decisions.wait), (vec![waiters[0].id; 4], vec![(waiters[1].id, Wait::Room)]));

    let limited = schedule(&machines, &[], &[], &waiters[..1], |_| [u64::MAX, u64::MAX, 3000]);
    assert_eq!(limited.wait, [(waiters[0].id, Wait::Quota("GPUs"))]);
}

#[test]
fn a_group_preempts_only_if_all_its_nodes_then_fit_and_is_not_passed_once_overdue() {
    let (machines, acme) = ([machine(0, 2), machine(1, 2)], TenantId::generate());
    let cheap = Waiter { is_preemptible: true, ..waiter(acme, 2000) };
    let holders = running(&machines, &[waiter(acme, 1000), cheap.clone()]);
    assert_eq!(decide(&machines, &holders, &[group(acme, 3, 1000)]).preempt, [cheap.id]);

    let mut waiters = [group(acme, 4, 1000), waiter(acme, 1000)];
    let decisions = decide(&machines, &holders, &waiters);
    assert_eq!((started(&decisions), decisions.preempt), (vec![waiters[1].id], vec![]));
    waiters[0].is_overdue = true;
    assert_eq!(started(&decide(&machines, &holders, &waiters)), []);
}

#[test]
fn a_group_takes_a_free_machine_before_it_preempts_on_another() {
    let (machines, acme) = ([0, 1, 2].map(|name| machine(name, 1)), TenantId::generate());
    let holders = running(&machines, &[(); 2].map(|()| Waiter { is_preemptible: true, ..waiter(acme, 1000) }));
    assert_eq!(decide(&machines, &holders, &[group(acme, 2, 1000)]).preempt.len(), 1);
}
