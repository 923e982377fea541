//! Wiping a GPU after a guest. It can hang in the kernel for good, so nothing that matters may wait for it.

use std::{fs, path::Path, sync::mpsc, thread, time::Duration};

use anser_host_protocol::Gpu;
use virt::connect::Connect;

use crate::{
    error::Result,
    settings::Settings,
    tools::{run, tool},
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
    let switch = |address: &str| Path::new("/sys/bus/pci/devices").join(address).join("reset");
    match &settings.reset_command {
        Some(program) => Ok(run(tool(program).arg(&gpu.address))?),
        None if gpu.functions.is_empty() => Ok(()),
        None if switch(&gpu.address).exists() => Ok(fs::write(switch(&gpu.address), "1")?),
        None => reset_bus(gpu, &Connect::open(Some(&settings.libvirt))?),
    }
}

/// For a card that cannot reset one function. libvirt resets its bus only while the host has none of it.
fn reset_bus(gpu: &Gpu, libvirt: &Connect) -> Result<()> {
    let find =
        |address: &String| libvirt.lookup_node_device_by_name(&format!("pci_{}", address.replace([':', '.'], "_")));
    let functions = gpu.functions.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let outcome = functions.iter().try_for_each(|it| it.detach()).and_then(|()| find(&gpu.address)?.reset());
    Ok(functions.iter().try_for_each(|it| it.reattach()).and(outcome)?)
}
