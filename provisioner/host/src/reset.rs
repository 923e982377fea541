//! Wiping a GPU after a guest. It can hang in the kernel for good, so nothing that matters may wait for it.

use std::{fs::File, io::Write, path::Path, sync::mpsc, thread, time::Duration};

use anser_host_protocol::Gpu;
use virt::connect::Connect;

use crate::{
    error::Result,
    settings::Settings,
    tools::{run, tool},
    vfio,
};

/// Runs `work` on a thread that is abandoned if it takes too long.
pub fn within<T: Send + 'static>(time: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || done.send(work()).is_ok()).ok()?;
    outcome.recv_timeout(time).ok()
}

/// Returns why it has failed.
pub fn reset(gpu: &Gpu, settings: &Settings) -> Option<String> {
    let (time, gpu, settings) = (settings.reset_timeout, gpu.clone(), settings.clone());
    match within(time, move || reset_now(&gpu, &settings)) {
        Some(outcome) => outcome.err().map(|error| format!("its reset has failed: {error}")),
        None => Some(format!("its reset did not end within {}", humantime::format_duration(time))),
    }
}

fn reset_now(gpu: &Gpu, settings: &Settings) -> Result<()> {
    if let Some(program) = &settings.reset_command {
        return Ok(run(tool(program).arg(&gpu.address))?);
    }
    let Some(iommu_group) = gpu.iommu_group.filter(|_| !gpu.functions.is_empty()) else { return Ok(()) };
    let switch = Path::new("/sys/bus/pci/devices").join(&gpu.address).join("reset");
    match File::options().write(true).open(switch).and_then(|mut switch| switch.write_all(b"1")) {
        // The function cannot be reset alone. The switch is there even so if the kernel saw it before its fellows.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTTY)) => {
            reset_whole_card(gpu, iommu_group, &Connect::open(Some(&settings.libvirt))?)
        }
        outcome => Ok(outcome?),
    }
}

fn reset_whole_card(gpu: &Gpu, iommu_group: u32, libvirt: &Connect) -> Result<()> {
    let find =
        |address: &String| libvirt.lookup_node_device_by_name(&format!("pci_{}", address.replace([':', '.'], "_")));
    let functions = gpu.functions.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let reset = || -> Result<()> {
        functions.iter().try_for_each(|it| it.detach())?;
        Ok(vfio::reset_bus(iommu_group, &gpu.address)?)
    };
    let outcome = reset();
    functions.iter().try_for_each(|it| it.reattach())?;
    outcome
}
