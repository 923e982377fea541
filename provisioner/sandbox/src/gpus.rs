//! This machine's GPUs, and passing one from tenant to tenant.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    time::Duration,
};

use anser_base::{Code, Name, Result, RunId, TenantId};
use anser_provisioner::{Gpu, placement::Placement};
use nvml_wrapper::{
    Device, Nvml,
    error::{NvmlError, nvml_sym, nvml_try},
};
use parking_lot::Mutex;

use crate::{Settings, host};

const RESET_TIMEOUT: Duration = Duration::from_mins(2);

/// A GPU or a MIG slice that the operator offers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Card {
    /// Its UUID, or else its device file.
    pub id: String,
    pub kind: Name,
    pub devices: Vec<PathBuf>,
}

impl Card {
    /// A GPU in MIG mode is offered only as its slices.
    pub fn discover() -> Result<Vec<Self>, NvmlError> {
        let (nvml, mut cards) = (Nvml::init()?, Vec::new());
        for index in 0..nvml.device_count()? {
            let gpu = nvml.device_by_index(index)?;
            let (minor, card) = (gpu.minor_number()?, |it: &Device, devices| {
                Ok::<_, NvmlError>(Self { id: it.uuid()?, kind: Gpu::kind_of(&it.name()?), devices })
            });
            let whole = PathBuf::from(format!("/dev/nvidia{minor}"));
            if !gpu.mig_mode().is_ok_and(|mode| mode.current == 1) {
                cards.push(card(&gpu, vec![whole])?);
                continue;
            }
            for slice in (0..gpu.mig_device_count()?).filter_map(|index| gpu.mig_device_by_index(index).ok()) {
                let (instance, compute) = instance_ids(&nvml, &slice)?;
                let device = |part: String| {
                    let access = format!("/proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{instance}/{part}access");
                    Ok::<_, NvmlError>(
                        format!(
                            "/dev/nvidia-caps/nvidia-cap{}",
                            host::fact(access, "DeviceFileMinor").ok_or(NvmlError::NotFound)?
                        )
                        .into(),
                    )
                };
                cards
                    .push(card(&slice, vec![whole.clone(), device(String::new())?, device(format!("ci{compute}/"))?])?);
            }
        }
        Ok(cards)
    }
}

#[expect(unsafe_code, reason = "the wrapper lacks these two calls")]
fn instance_ids(nvml: &Nvml, slice: &Device) -> Result<(u32, u32), NvmlError> {
    let (mut instance, mut compute) = (0, 0);
    // SAFETY: the handle lives as long as `slice`, and each call writes one integer.
    unsafe {
        nvml_try(nvml_sym(nvml.lib().nvmlDeviceGetGpuInstanceId.as_ref())?(slice.handle(), &raw mut instance))?;
        nvml_try(nvml_sym(nvml.lib().nvmlDeviceGetComputeInstanceId.as_ref())?(slice.handle(), &raw mut compute))?;
    }
    Ok((instance, compute))
}

pub struct Cards {
    all: Vec<Card>,
    reset_command: Option<PathBuf>,
    /// Unknown at first, so each is reset before its first use.
    last_tenants: tokio::sync::Mutex<HashMap<String, TenantId>>,
    quarantined: Mutex<HashSet<String>>,
    /// The cards that each run or worker has been handed. One that is in use cannot be reset.
    pub users: Mutex<HashMap<RunId, Vec<String>>>,
}

impl Cards {
    pub fn new(settings: &Settings) -> Self {
        let (all, reset_command) = (settings.cards.clone(), settings.gpu_reset_command.clone());
        Self {
            all,
            reset_command,
            last_tenants: Default::default(),
            quarantined: Default::default(),
            users: Default::default(),
        }
    }

    pub fn on_offer(&self) -> Vec<Gpu> {
        let quarantined = self.quarantined.lock();
        let usable = self.all.iter().filter(|card| !quarantined.contains(&card.id));
        usable
            .map(|card| Gpu { id: card.id.clone(), kind: card.kind.clone(), has_fractions: true, iommu_group: None })
            .collect()
    }

    pub async fn hand_to(&self, run: RunId, tenant: TenantId, placement: &Placement) -> Result<Vec<&Card>> {
        let cards: Vec<_> = self.all.iter().filter(|card| placement.gpus.contains(&card.id)).collect();
        let failed = || Code::WorkerFailed.because("its GPU could not be made ready, and has been taken out of use");
        for Card { id, .. } in &cards {
            let Some(program) = &self.reset_command else { break };
            let mut last_tenants = self.last_tenants.lock().await;
            let is_in_use = self.users.lock().values().flatten().any(|used| used == id);
            if last_tenants.get(id) != Some(&tenant) && !is_in_use {
                let mut reset = host::tool(&program.to_string_lossy());
                reset.arg(id);
                if let Err(error) =
                    tokio::time::timeout(RESET_TIMEOUT, host::run(reset)).await.unwrap_or_else(|late| Err(late.into()))
                {
                    tracing::error!("the GPU {id} is not offered any more, as its reset has failed: {error}");
                    self.quarantined.lock().insert(id.clone());
                }
            }
            if self.quarantined.lock().contains(id) {
                return Err(failed());
            }
            last_tenants.insert(id.clone(), tenant);
            self.users.lock().entry(run).or_default().push(id.clone());
        }
        if cards.len() == placement.gpus.len() { Ok(cards) } else { Err(failed()) }
    }
}
