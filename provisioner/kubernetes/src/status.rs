//! From what Kubernetes says of a pod to how its run stands.

use anser_base::Time;
use anser_provisioner::{Cause, Finish, Phase, UNSCHEDULED};
use k8s_openapi::{
    api::core::v1::{ContainerState, Pod},
    apimachinery::pkg::apis::meta::v1,
};

const BAD_IMAGE: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];

fn time(time: Option<&v1::Time>) -> Option<Time> {
    Time::from_timestamp(time?.0.as_second(), 0).filter(|time| time.timestamp() > 0)
}

fn state<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerState> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|status| status.name == container)?.state.as_ref()
}

pub fn phase(pod: &Pod) -> Phase {
    let (status, main) = (pod.status.clone().unwrap_or_default(), state(pod, "main").cloned().unwrap_or_default());
    let ran =
        main.terminated.as_ref().and_then(|end| time(end.started_at.as_ref()).zip(time(end.finished_at.as_ref())));
    if status.reason.as_deref() == Some("Evicted") {
        let is_own_doing = status.message.is_some_and(|it| it.contains("exceeds"));
        return Phase::Ended(Finish {
            ran,
            ..Finish::unstarted(if is_own_doing { Cause::OutOfDisk } else { Cause::Lost }, "its pod was evicted")
        });
    }
    if let Some(end) = main.terminated {
        return Phase::Ended(match end.reason.as_deref() {
            _ if ran.is_none() && end.reason.as_deref() == Some("StartError") => {
                Finish::unstarted(Cause::CannotStart, end.message.unwrap_or_default())
            }
            _ if ran.is_none() || pod.metadata.deletion_timestamp.is_some() => {
                Finish { ran, ..Finish::unstarted(Cause::Lost, "its pod was deleted") }
            }
            reason => {
                let cause =
                    if reason == Some("OOMKilled") && end.exit_code != 0 { Cause::OutOfMemory } else { Cause::Exited };
                Finish { ran, cause, exit_code: Some(end.exit_code), detail: String::new() }
            }
        });
    }
    if let Some(since) = main.running.and_then(|running| time(running.started_at.as_ref())) {
        return Phase::Running { since };
    }
    let has_bad_image = |name| {
        state(pod, name)
            .and_then(|it| it.waiting.as_ref()?.reason.as_deref())
            .is_some_and(|reason| BAD_IMAGE.contains(&reason))
    };
    match status.phase.as_deref() {
        _ if has_bad_image("main") || has_bad_image("keeper") => {
            Phase::Ended(Finish::unstarted(Cause::CannotStart, trouble(pod)))
        }
        Some("Failed" | "Succeeded") => Phase::Ended(Finish::unstarted(Cause::Lost, trouble(pod))),
        _ => Phase::Waiting(trouble(pod)),
    }
}

/// Why it is not running, in Kubernetes' words.
pub fn trouble(pod: &Pod) -> String {
    let of_container = |name| {
        state(pod, name)?.waiting.as_ref()?.message.as_ref().map(|message| format!("its image or container: {message}"))
    };
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let unscheduled =
        conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False").and_then(|it| it.message.as_ref());
    let of_pod = || {
        unscheduled.map(|message| format!("{UNSCHEDULED}: {message}")).or_else(|| pod.status.as_ref()?.message.clone())
    };
    let trouble = of_container("keeper").or_else(|| of_container("main")).or_else(of_pod);
    trouble.map_or_else(|| "starting its pod".into(), |trouble| format!("{trouble:.500}"))
}
