//! A job on several nodes. Each node is a run, and the job's life is that of one run made up from them all.

use std::{collections::BTreeMap, time::Duration};

use anser_base::{Name, RunId, Time};
use serde::{Deserialize, Serialize};

use crate::{
    Cause, Finish, Phase, Run,
    placement::{Placement, WHOLE},
    reconciler::life::Progress,
};

pub const MAX_NODES: u32 = 128;
/// How a driver's words begin for a run that a scheduler of its own has found no machine for.
pub const UNSCHEDULED: &str = "waiting for a node";
const LONGEST_UNSCHEDULED: Duration = Duration::from_mins(3);
/// From the first node's start to the last one's, which may have a large image to pull.
const LONGEST_LAG: Duration = Duration::from_mins(15);
/// Those that PyTorch's, TensorFlow's and XGBoost's own examples use.
const TORCH_PORT: u16 = 29500;
const TENSORFLOW_PORT: u16 = 2222;
const TRACKER_PORT: u16 = 9091;

/// What the operator adds to the distributed jobs on one type of GPU, or with no type to those that have none.
#[derive(Debug, Clone, Default)]
pub struct PoolExtras {
    pub variables: Vec<(Option<Name>, (String, String))>,
    pub devices: Vec<(Option<Name>, String)>,
}

impl PoolExtras {
    pub(crate) fn of<T: Clone>(extras: &[(Option<Name>, T)], gpu_type: Option<&Name>) -> Vec<T> {
        extras.iter().filter(|(pool, _)| pool.as_ref() == gpu_type).map(|(_, extra)| extra.clone()).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Group {
    /// In the order of the ranks.
    pub placements: Vec<Placement>,
    /// Whether its disks can be on only one machine at a time.
    pub is_together: bool,
    /// For RDMA: files in a sandbox, and names of resources on Kubernetes.
    pub devices: Vec<String>,
}

/// The first node's id is the run's own.
pub fn node_id(run: RunId, rank: u32) -> RunId {
    RunId(uuid::Uuid::from_u128(run.0.as_u128() ^ u128::from(rank)))
}

/// By which the others reach it.
pub fn node_name(rank: u32) -> String {
    format!("node-{rank}")
}

impl Group {
    pub fn size(&self) -> u32 {
        self.placements.len() as u32
    }

    /// `rank` is text, so that a driver can pass what stands for it. Those that the run has of its own are left out.
    pub fn variables(&self, rank: &str, run: &Run) -> BTreeMap<String, String> {
        let (first, size) = (node_name(0), self.size().to_string());
        let (port, tracker_port) = (TORCH_PORT.to_string(), TRACKER_PORT.to_string());
        let workers: Vec<_> =
            (0..self.size()).map(|rank| format!("\"{}:{TENSORFLOW_PORT}\"", node_name(rank))).collect();
        let tensorflow =
            format!(r#"{{"cluster":{{"worker":[{}]}},"task":{{"type":"worker","index":{rank}}}}}"#, workers.join(","));
        let processes = (run.resources.gpu_millis / WHOLE).max(1).to_string();
        let values: [(&[&str], &str); _] = [
            (&["MASTER_ADDR", "PET_MASTER_ADDR", "DMLC_TRACKER_URI"], &first),
            (&["MASTER_PORT", "PET_MASTER_PORT"], &port),
            // torchrun sets `RANK`, `WORLD_SIZE` and `LOCAL_RANK` anew. These are for one process on each node.
            (&["NODE_RANK", "PET_NODE_RANK", "RANK", "DMLC_TASK_ID"], rank),
            (&["NNODES", "PET_NNODES", "WORLD_SIZE", "DMLC_NUM_WORKER"], &size),
            (&["LOCAL_RANK"], "0"),
            (&["PET_NPROC_PER_NODE"], &processes),
            (&["DMLC_TRACKER_PORT"], &tracker_port),
            (&["TF_CONFIG"], &tensorflow),
        ];
        let each = values.into_iter().flat_map(|(names, value)| names.iter().map(move |&name| (name, value)));
        each.filter(|(name, _)| !run.variables.contains_key(*name))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}

impl Run {
    /// A run of its own for each node, in the order of the ranks.
    pub fn nodes(&self) -> Vec<Self> {
        let Some(group) = &self.group else { return vec![self.clone()] };
        let node = |(rank, placement): (u32, &Placement)| {
            let mut node = Self { id: node_id(self.id, rank), placement: placement.clone(), ..self.clone() };
            node.variables.extend(group.variables(&rank.to_string(), self));
            node
        };
        (0..).zip(&group.placements).map(node).collect()
    }
}

/// It runs from its first node's start, fails with the first that fails, and has succeeded once all have.
pub(crate) fn phase(nodes: &[Option<&Phase>]) -> Option<Phase> {
    if let [only] = nodes {
        return only.cloned();
    }
    let finishes = || {
        (0..)
            .zip(nodes)
            .filter_map(|(rank, it)| if let Some(Phase::Ended(finish)) = it { Some((rank, finish)) } else { None })
    };
    let running =
        nodes.iter().filter_map(|it| if let Some(Phase::Running { since }) = it { Some(*since) } else { None });
    let since = running.chain(finishes().filter_map(|(_, finish)| Some(finish.ran?.0))).min();
    let blame = |rank: u32, finish: &Finish| {
        let detail = match (finish.cause, finish.exit_code, finish.detail.as_str()) {
            (Cause::Exited, Some(code), "") => format!("{} exited with the code {code}", node_name(rank)),
            (.., "") => node_name(rank),
            (.., detail) => format!("{}: {detail}", node_name(rank)),
        };
        // If another node could start, the fault is not the job's own.
        let cause = if finish.cause == Cause::CannotStart && since.is_some() { Cause::Lost } else { finish.cause };
        Some(Phase::Ended(Finish { ran: since.zip(finish.ran.map(|(_, end)| end)), cause, detail, ..finish.clone() }))
    };

    // No command starts before all the nodes are there.
    if let Some(missing) = nodes.iter().position(Option::is_none) {
        return since.and_then(|_| blame(missing as u32, &Finish::unstarted(Cause::Lost, "")));
    }
    // The others soon fail for want of it, perhaps in the same second, and then with a plain code.
    let failures = finishes().filter(|(_, it)| (it.cause, it.exit_code) != (Cause::Exited, Some(0)));
    let order = |(_, it): &(u32, &Finish)| {
        (it.ran.map(|(_, end)| end), it.cause == Cause::Exited, std::cmp::Reverse(it.exit_code))
    };
    if let Some((rank, finish)) = failures.min_by_key(order) {
        return blame(rank, finish);
    }
    if nodes.contains(&Some(&Phase::Unknown)) {
        return Some(Phase::Unknown);
    }
    match finishes().max_by_key(|(_, it)| it.ran.map(|(_, end)| end)) {
        Some((_, last)) if finishes().count() == nodes.len() => {
            Some(Phase::Ended(Finish { ran: since.zip(last.ran.map(|(_, end)| end)), ..last.clone() }))
        }
        _ => since.map(|since| Phase::Running { since }).or_else(|| nodes.first()?.cloned()),
    }
}

/// Why to give up on an attempt in which some node is still waiting. The others hold their places meanwhile, or even pay.
pub(crate) fn stall(nodes: &[Option<&Phase>], progress: &Progress, now: Time) -> Option<(Cause, String)> {
    let stalled = |(rank, phase): (u32, &Option<&Phase>)| {
        let Some(Phase::Waiting(wait)) = phase else { return None };
        let cause = match progress.started_at {
            Some(start) if start + LONGEST_LAG <= now => Cause::Lost,
            // It costs no retry, and whatever it is deadlocked with gets its places.
            None if wait.starts_with(UNSCHEDULED) && progress.placed_at + LONGEST_UNSCHEDULED <= now => {
                Cause::Preempted
            }
            _ => return None,
        };
        Some((cause, format!("{} is still {wait}", node_name(rank))))
    };
    (0..).zip(nodes).find_map(stalled).filter(|_| nodes.len() > 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Time {
        Time::from_timestamp(second, 0).unwrap()
    }

    fn exited(code: i32, from: i64, to: i64, detail: &str) -> Phase {
        let ran = Some((at(from), at(to)));
        Phase::Ended(Finish { ran, cause: Cause::Exited, exit_code: Some(code), detail: detail.into() })
    }

    #[test]
    fn a_group_runs_from_its_first_start_to_its_first_failure_or_its_last_success() {
        let (waiting, running) = (Phase::Waiting("pulling".into()), Phase::Running { since: at(12) });
        let of = |nodes: &[&Phase]| phase(&nodes.iter().copied().map(Some).collect::<Vec<_>>()).unwrap();

        assert_eq!(phase(&[Some(&waiting), None]), None);
        assert_eq!(of(&[&waiting, &waiting]), waiting);
        assert_eq!(of(&[&waiting, &running]), running);
        assert_eq!(of(&[&exited(0, 10, 20, ""), &running]), Phase::Running { since: at(10) });
        assert_eq!(of(&[&Phase::Unknown, &running]), Phase::Unknown);
        assert_eq!(of(&[&exited(0, 10, 20, ""), &exited(0, 11, 30, "")]), exited(0, 10, 30, ""));
        assert_eq!(
            of(&[&exited(1, 10, 20, ""), &running, &exited(137, 11, 20, ""), &exited(139, 11, 21, "")]),
            exited(137, 10, 20, "node-2 exited with the code 137")
        );
        assert_eq!(phase(&[Some(&running), None]), Some(Phase::Ended(Finish::unstarted(Cause::Lost, "node-1"))));
    }

    #[test]
    fn a_group_gives_up_its_places_if_a_node_finds_no_machine_or_lags_for_long() {
        let (unscheduled, pulling) =
            (Phase::Waiting(format!("{UNSCHEDULED}: no room")), Phase::Waiting("pulling".into()));
        let cause = |phase, started_at, second| {
            let progress = Progress { placed_at: at(0), started_at, ..Progress::default() };
            stall(&[None, Some(phase)], &progress, at(second)).map(|(cause, _)| cause)
        };
        let before_start =
            [cause(&unscheduled, None, 179), cause(&unscheduled, None, 180), cause(&pulling, None, 2000)];
        assert_eq!(before_start, [None, Some(Cause::Preempted), None]);
        assert_eq!([999, 1000].map(|second| cause(&pulling, Some(at(100)), second)), [None, Some(Cause::Lost)]);
    }
}
