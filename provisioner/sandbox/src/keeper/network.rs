//! A sandbox's network: its own loopback, and perhaps a way out through slirp4netns.
//!
//! The firewall is in the keeper's namespace. The jail shares that, but from a user namespace that has no say over it.

use std::{
    io::{self, Read, Write},
    os::fd::AsRawFd,
    process::{Child, Stdio},
};

use anser_outbound::{IpNet, NOT_PUBLIC, Reach};
use rustix::net::{AddressFamily, SocketType};

use crate::host::{succeeded, tool};

/// Where slirp4netns passes queries on to the host's resolver.
pub const NAME_SERVER: &str = "10.0.2.3";

/// Rules for nft, unless nothing may be reached. A range does not open the host's own addresses, unless it is just one of them.
pub fn firewall(reach: &Reach) -> io::Result<Option<String>> {
    let own = if_addrs::get_if_addrs()?.into_iter().map(|interface| IpNet::from(interface.ip()));
    let rule = |verdict| {
        move |range: IpNet| matches!(range, IpNet::V4(_)).then(|| format!("ip daddr {} {verdict}\n", range.trunc()))
    };
    let allowed: String = reach.ranges.iter().copied().filter_map(rule("accept")).collect();
    let own: String = own.filter(|address| !reach.ranges.contains(address)).filter_map(rule("reject")).collect();
    let refused: String = NOT_PUBLIC.iter().copied().filter_map(rule("reject")).collect();
    let peers = super::peers::firewall_rule();
    let otherwise = if reach.public { "accept" } else { "reject" };
    Ok((reach.public || !allowed.is_empty()).then(|| {
        format!(
            "table ip anser {{\nchain output {{\ntype filter hook output priority 0\noifname \"lo\" accept\n\
             ip daddr {NAME_SERVER} udp dport 53 accept\n{peers}{own}{allowed}{refused}{otherwise}\n}}\n}}\n"
        )
    }))
}

/// It ends when the keeper does, whose end closes its input.
pub struct Uplink(Child);

impl Uplink {
    /// It must start on the host's network, and can attach only once the keeper has left that. So a shell holds it back.
    pub fn prepare(as_root: bool) -> io::Result<Self> {
        let mut shell = tool("sh");
        shell.args(["-c", r#"read -r _ && exec slirp4netns "$@" 3>&1 >/dev/null"#, "uplink"]);
        shell.args([
            "--configure",
            "--mtu=65520",
            "--disable-host-loopback",
            "--enable-seccomp",
            "--exit-fd=0",
            "--ready-fd=3",
        ]);
        shell.args(as_root.then_some("--enable-sandbox")).args([&std::process::id().to_string(), "eth0"]);
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map(Self)
    }

    pub fn connect(&mut self, firewall: &str) -> io::Result<()> {
        let (Some(input), Some(ready)) = (&mut self.0.stdin, &mut self.0.stdout) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        input.write_all(b"\n")?;
        succeeded(tool("nft").arg(firewall).output()?)?;
        ready.read_exact(&mut [0]).map_err(|_| io::Error::other("slirp4netns has failed"))
    }
}

#[expect(unsafe_code)]
pub fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let name = std::array::from_fn(|index| *b"lo".get(index).unwrap_or(&0) as libc::c_char);
    let request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short },
    };
    // SAFETY: this call reads one `ifreq`.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
