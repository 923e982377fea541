//! The network of a job's nodes: a bridge in the first one's namespace, and a veth pair from each other one to it.

use std::{fs::File, io, os::fd::AsFd};

use anser_provisioner::node_name;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use crate::host::{succeeded, tool};

/// Set aside for benchmarks, so it hides nothing that a workload may reach.
const PREFIX: &str = "198.19.255";
const INTERFACE: &str = "eth1";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Peers {
    pub rank: u32,
    pub size: u32,
    /// The process of the first node's keeper, unless this is that.
    pub first: Option<u32>,
}

fn address(rank: u32) -> String {
    format!("{PREFIX}.{}", rank + 1)
}

pub fn firewall_rule() -> String {
    format!("oifname \"{INTERFACE}\" ip daddr {PREFIX}.0/24 accept\n")
}

/// Runs a command whose words are all our own.
fn run(line: &str) -> io::Result<()> {
    let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
    succeeded(tool(program).args(arguments.split(' ')).output()?)
}

impl Peers {
    pub fn hosts(self) -> String {
        (0..self.size).map(|rank| format!("{} {}\n", address(rank), node_name(rank))).collect()
    }

    /// An ordinary user can link two networks only if one user namespace owns both. Returns whether it has joined one.
    pub fn join_user_namespace(self) -> io::Result<bool> {
        let Some(first) = self.first else { return Ok(false) };
        let namespace = File::open(format!("/proc/{first}/ns/user"))?;
        Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User)).map(|()| true)?)
    }

    /// Call it in the node's own network namespace.
    pub fn connect(self) -> io::Result<()> {
        let port = node_name(self.rank);
        match self.first {
            None => run(&format!("ip link add {INTERFACE} type bridge"))?,
            Some(first) => {
                run(&format!("ip link add {INTERFACE} type veth peer name {port} netns {first}"))?;
                run(&format!("nsenter --target {first} --net ip link set {port} master {INTERFACE} up"))?;
            }
        }
        // A bridge without one of its own would change its hardware address as ports are added.
        run(&format!("ip link set {INTERFACE} address 02:00:00:00:00:{:02x} up", self.rank + 1))?;
        run(&format!("ip address add {}/24 dev {INTERFACE}", address(self.rank)))
    }
}
