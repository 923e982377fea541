use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

const MAX_TYPE_BYTES: usize = 32;

#[derive(Debug, Clone, clap::Parser)]
pub struct Settings {
    /// Where it keeps its key, images and disks
    #[arg(long, env = "ANSER_HOST_DATA_DIR", value_name = "DIR", default_value = "/var/lib/anser-host")]
    #[arg(value_parser = |text: &str| std::path::absolute(text))]
    pub data_dir: PathBuf,

    /// Where the server calls it. Give `join` the same
    #[arg(long, env = "ANSER_HOST_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:7443")]
    pub listen: SocketAddr,

    #[arg(long, env = "ANSER_HOST_LIBVIRT", value_name = "URI", default_value = "qemu:///system")]
    pub libvirt: String,

    /// qemu is emulation, which is slow and isolates nothing. It is for trials
    #[arg(long, env = "ANSER_HOST_DOMAIN_TYPE", value_name = "TYPE", default_value = "kvm", ignore_case = true)]
    pub domain_type: DomainType,

    /// The GPUs to offer, each with the type that plans price, such as h100=0000:41:00.0
    #[arg(long = "gpu", env = "ANSER_HOST_GPUS", value_name = "TYPE=PCI", value_delimiter = ',', value_parser = offer)]
    pub gpus: Vec<(String, String)>,

    /// Other devices that may go to a guest along with the GPU whose IOMMU group they are in
    #[arg(long, env = "ANSER_HOST_ALSO", value_name = "PCI", value_delimiter = ',', value_parser = pci_address)]
    pub also: Vec<String>,

    /// Offer a GPU of this type that is not there, to try queues and bills
    #[arg(long, env = "ANSER_HOST_PRETEND_GPU", value_name = "TYPE", value_parser = gpu_type)]
    pub pretend_gpu: Option<String>,

    /// A program that resets the GPU whose address it is given [default: PCI's own reset]
    #[arg(long, env = "ANSER_HOST_RESET_COMMAND", value_name = "PROGRAM")]
    pub reset_command: Option<PathBuf>,

    /// How long ending a guest and resetting its GPUs may take, before they are quarantined
    #[arg(long, env = "ANSER_HOST_RESET_TIMEOUT", value_name = "TIME", default_value = "2m")]
    #[arg(value_parser = humantime::parse_duration)]
    pub reset_timeout: Duration,

    /// The cores to offer [default: all]
    #[arg(long, env = "ANSER_HOST_CPU", value_name = "CORES", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub cpu: Option<u32>,

    /// The memory to offer [default: all but a tenth]
    #[arg(long, env = "ANSER_HOST_MEMORY", value_name = "SIZE")]
    pub memory: Option<ByteSize>,

    /// A private /16 that nothing else here uses. Each tenant gets a /24 of it
    #[arg(long, env = "ANSER_HOST_NETWORK", value_name = "RANGE", default_value = "10.213.0.0/16", value_parser = block)]
    pub network: Block,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DomainType {
    Kvm,
    Qemu,
}

/// The first two bytes of every guest's address.
pub type Block = [u8; 2];

fn block(text: &str) -> Result<Block> {
    let start = text.trim().strip_suffix("/16").and_then(|start| start.parse().ok()).filter(Ipv4Addr::is_private);
    match start.map(|start| start.octets()) {
        Some([first, second, 0, 0]) => Ok([first, second]),
        _ => anyhow::bail!("write a private range of 16 bits, such as 10.213.0.0/16"),
    }
}

fn offer(text: &str) -> Result<(String, String)> {
    let (kind, address) = text.split_once('=').context("write TYPE=PCI, such as h100=0000:41:00.0")?;
    Ok((gpu_type(kind)?, pci_address(address)?))
}

fn gpu_type(text: &str) -> Result<String> {
    let kind = text.trim().to_ascii_lowercase();
    let is_plain = kind.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    ensure!(
        is_plain && kind.starts_with(char::is_alphanumeric) && kind.len() <= MAX_TYPE_BYTES,
        "a GPU's type is up to {MAX_TYPE_BYTES} letters, digits, '_', '-' and '.'"
    );
    Ok(kind)
}

/// The domain, bus, slot and function. `lspci` leaves out the first, and `nvidia-smi` gives it eight digits.
pub fn pci_parts(address: &str) -> Option<[u32; 4]> {
    let parts = address.trim().split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
    match parts.collect::<Option<Vec<_>>>()?[..] {
        [bus, slot, function] => Some([0, bus, slot, function]),
        [domain, bus, slot, function] => Some([domain, bus, slot, function]),
        _ => None,
    }
}

/// As sysfs spells it.
pub fn pci_address(text: &str) -> Result<String> {
    let [domain, bus, slot, function] = pci_parts(text).context("write a PCI address such as 0000:41:00.0")?;
    Ok(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_named_as_any_tool_prints_it() {
        for text in ["h100=0000:c1:00.0", "H100=c1:00.0", " h100 = 00000000:C1:00.0"] {
            assert_eq!(offer(text).unwrap(), ("h100".into(), "0000:c1:00.0".into()));
        }
        assert!(["c1:00.0", "h100=c1", "a/b=c1:00.0", "=c1:00.0"].iter().all(|text| offer(text).is_err()));
    }
}
