//! What a node offers.

use anser_base::Name;
use anser_provisioner::{Gpu, Machine, Standing};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

pub const WHOLE_GPU: &str = "nvidia.com/gpu";
const MIG_SLICE: &str = "nvidia.com/mig-";
/// The first that a node has names its GPUs' type.
const TYPE_LABELS: [&str; 2] = ["anser.dev/gpu-type", "nvidia.com/gpu.product"];
/// The first that a node has names the fast network that it is on.
const FABRIC_LABELS: [&str; 2] = ["anser.dev/fabric", "topology.kubernetes.io/zone"];
/// HAMi lists a node's devices here, and advertises several of [`WHOLE_GPU`] for each.
pub const HAMI_DEVICES: &str = "hami.io/node-nvidia-register";
const MAX_GPUS: u64 = 1000;

pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn type_label(node: &Node) -> Option<(&'static str, &String)> {
    TYPE_LABELS.into_iter().find_map(|label| Some((label, node.labels().get(label)?)))
}

/// The resource that a GPU's id stands for one of.
pub fn resource_of(gpu: &str) -> &str {
    gpu.split_once('#').map_or(gpu, |(resource, _)| resource)
}

pub fn machine(node: &Node, trusted: &[Name]) -> Option<Machine> {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    if taints
        .any(|it| it.effect != "PreferNoSchedule" && it.key != WHOLE_GPU && !it.key.starts_with("node.kubernetes.io/"))
    {
        return None;
    }
    let (offer, product) =
        (node.status.as_ref()?.allocatable.as_ref()?, type_label(node).map_or("gpu", |(_, product)| product));
    let (hami, mut gpus) = (node.annotations().get(HAMI_DEVICES), Vec::new());
    for (resource, amount) in offer {
        let (kind, count) = match (resource.strip_prefix(MIG_SLICE), hami) {
            (Some(profile), _) => (Gpu::kind_of(&format!("{product} mig {profile}")), thousandths(&amount.0)? / 1000),
            _ if resource != WHOLE_GPU => continue,
            (_, Some(devices)) => (Gpu::kind_of(product), devices.matches("GPU-").count() as u64),
            (_, None) => (Gpu::kind_of(product), thousandths(&amount.0)? / 1000),
        };
        // HAMi chooses the device, and knows nothing of tenants.
        let has_fractions = hami.is_some() && resource == WHOLE_GPU && trusted.contains(&kind);
        gpus.extend((0..count.min(MAX_GPUS)).map(|index| Gpu {
            id: format!("{resource}#{index}"),
            kind: kind.clone(),
            iommu_group: None,
            has_fractions,
        }));
    }
    let (cpu_millis, memory_bytes) = (thousandths(&offer.get("cpu")?.0)?, thousandths(&offer.get("memory")?.0)? / 1000);
    let is_open = is_ready(node) && node.spec.as_ref().is_none_or(|spec| spec.unschedulable != Some(true));
    let standing = if is_open { Standing::Open } else { Standing::Closed };
    let fabric = FABRIC_LABELS.into_iter().find_map(|label| node.labels().get(label)).cloned();
    Some(Machine { name: node.name_any(), cpu_millis, memory_bytes, gpus, standing, fabric, ..Machine::default() })
}

/// Of a quantity such as `1500m`, `8` or `16Gi`.
fn thousandths(quantity: &str) -> Option<u64> {
    match quantity.strip_suffix('m') {
        Some(thousandths) => thousandths.parse().ok(),
        None => quantity.parse::<bytesize::ByteSize>().ok()?.as_u64().checked_mul(1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_gpus_slices_and_hamis_devices_are_counted() {
        let offer = |annotations: serde_json::Value, trusted: &[Name]| {
            let node = serde_json::json!({
                "metadata": {"name": "a", "labels": {"nvidia.com/gpu.product": "NVIDIA-H100-PCIe"}, "annotations": annotations},
                "status": {"allocatable": {"cpu": "1500m", "memory": "2048Ki", "nvidia.com/gpu": "2", "nvidia.com/mig-1g.10gb": "1"}},
            });
            let machine = machine(&serde_json::from_value(node).unwrap(), trusted).unwrap();
            assert_eq!((machine.cpu_millis, machine.memory_bytes), (1500, 2 << 20));
            machine.gpus.iter().map(|gpu| format!("{} {}", gpu.kind, gpu.has_fractions)).collect::<Vec<_>>()
        };
        let (slice, hami) = (
            "h100-pcie-mig-1g.10gb false",
            serde_json::json!({HAMI_DEVICES: "GPU-1f,10,81559,100,NVIDIA-H100,0,true:"}),
        );
        assert_eq!(
            offer(serde_json::json!({}), &[Name::fixed("h100-pcie")]),
            ["h100-pcie false", "h100-pcie false", slice]
        );
        assert_eq!(offer(hami.clone(), &[]), ["h100-pcie false", slice]);
        assert_eq!(offer(hami, &[Name::fixed("h100-pcie")]), ["h100-pcie true", slice]);
    }
}
