//! A bridge for each tenant, and the firewall around them.
//!
//! libvirt makes the bridges and answers DHCP. Its networks are `open`, so it adds no rules, and all are here.
//! They match by the start of an interface's name, so one that they do not know is cut off.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{Seek, Write},
    net::Ipv4Addr,
    ops::RangeInclusive,
};

use anser_host_protocol::{Outbound, Range};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use virt::connect::Connect;

use crate::{
    error::Result,
    ledger::Ledger,
    settings::Block,
    tools,
    xml::{Element, xml},
};

/// The host has the first of each subnet.
pub const GUEST_NUMBERS: RangeInclusive<u8> = 2..=254;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub tenant: Uuid,
    pub subnet: u8,
    pub number: u8,
}

/// The names and addresses within one agent's block. Agents with other blocks can share its libvirt.
#[derive(Clone, Copy)]
pub struct Plan(pub Block);

impl Plan {
    fn tag(self) -> String {
        format!("{:04x}", u16::from_be_bytes(self.0))
    }

    /// Also its network's name.
    pub fn bridge(self, subnet: u8) -> String {
        format!("anb{}{subnet:02x}", self.tag())
    }

    pub fn tap(self, lease: Lease) -> String {
        format!("anv{}{:02x}{:02x}", self.tag(), lease.subnet, lease.number)
    }

    pub fn address(self, subnet: u8, number: u8) -> Ipv4Addr {
        Ipv4Addr::new(self.0[0], self.0[1], subnet, number)
    }

    /// It follows from the address, so DHCP never holds an address for a guest that has gone.
    pub fn mac(self, subnet: u8, number: u8) -> String {
        format!("52:54:{:02x}:{:02x}:{subnet:02x}:{number:02x}", self.0[0], self.0[1])
    }

    pub fn load_rules(self, ledger: &Ledger) -> std::io::Result<()> {
        let mut rules = tempfile::tempfile_in("/dev/shm")?;
        rules.write_all(self.rules(ledger).as_bytes()).and_then(|()| rules.rewind())?;
        tools::run(tools::tool("nft").args(["-f", "-"]).stdin(rules))
    }

    /// It also removes those that no guest has.
    pub fn make_bridges(self, libvirt: &Connect, ledger: &Ledger) -> Result<()> {
        let mut wanted: BTreeMap<_, _> = subnets(ledger).into_iter().map(|it| (self.bridge(it), it)).collect();
        for network in libvirt.list_all_networks(0)? {
            let name = network.name()?;
            if name.starts_with(&format!("anb{}", self.tag())) && wanted.remove(&name).is_none() {
                network.destroy()?;
            }
        }
        for subnet in wanted.into_values() {
            libvirt.create_network_xml(&self.network(subnet).to_string())?;
        }
        Ok(())
    }

    fn network(self, subnet: u8) -> Element {
        let guest = |number| xml!("host", "mac" = self.mac(subnet, number), "ip" = self.address(subnet, number));
        let dhcp = xml!("dhcp").holding(GUEST_NUMBERS.map(guest));
        xml!("network").holding([
            xml!("name").text(self.bridge(subnet)),
            xml!("forward", "mode" = "open"),
            xml!("bridge", "name" = self.bridge(subnet), "stp" = "off"),
            xml!("ip", "address" = self.address(subnet, 1), "prefix" = 24).holding([dhcp]),
        ])
    }

    /// One transaction that replaces both tables.
    fn rules(self, ledger: &Ledger) -> String {
        let (tag, Outbound { allowed, refused, allows_the_rest }) = (self.tag(), &ledger.outbound);
        let (table, bridges, block) = (format!("anser_{tag}"), format!("\"anb{tag}*\""), self.address(0, 0));
        let each_guest = |line: &dyn Fn(String, String, Ipv4Addr) -> String| -> String {
            let leases = ledger.guests.values().map(|record| record.lease);
            leases
                .map(|it| line(self.tap(it), self.mac(it.subnet, it.number), self.address(it.subnet, it.number)))
                .collect()
        };
        let senders =
            each_guest(&|tap, mac, ip| format!("add element bridge {table} senders {{ {tap} . {mac} . {ip} }}\n"));
        let cards = each_guest(&|tap, mac, _| format!("add element bridge {table} cards {{ {tap} . {mac} }}\n"));
        let each_bridge = |line: &dyn Fn(String, Ipv4Addr) -> String| -> String {
            subnets(ledger).into_iter().map(|subnet| line(self.bridge(subnet), self.address(subnet, 1))).collect()
        };
        // With br_netfilter loaded, what stays on one bridge passes this hook too.
        let neighbours = each_bridge(&|bridge, _| format!("iifname {bridge} oifname {bridge} accept\n"));
        let renewals = each_bridge(&|bridge, ip| format!("iifname {bridge} ip daddr {ip} udp dport 67 accept\n"));
        // A name server would be a way out for a guest that has none.
        let resolvers = match *allows_the_rest || !allowed.is_empty() {
            true => each_bridge(&|bridge, ip| {
                format!("iifname {bridge} ip daddr {ip} meta l4proto {{ tcp, udp }} th dport 53 accept\n")
            }),
            false => String::new(),
        };
        let ranges = |ranges: &[Range], verdict| -> String {
            ranges.iter().map(|(start, length)| format!("ip daddr {start}/{length} {verdict}\n")).collect()
        };
        let (allowed, refused) = (ranges(allowed, "accept"), ranges(refused, "reject"));
        let the_rest = if *allows_the_rest { "accept" } else { "reject" };
        format!(
            "table bridge {table}
            delete table bridge {table}
            table bridge {table} {{
                set senders {{ type ifname . ether_addr . ipv4_addr; }}
                set cards {{ type ifname . ether_addr; }}
                chain sources {{
                    type filter hook prerouting priority -300
                    iifname != \"anv{tag}*\" accept
                    iifname . ether saddr != @cards drop
                    ether type arp iifname . arp saddr ether . arp saddr ip @senders accept
                    ether type arp arp saddr ip 0.0.0.0 accept
                    ether type != ip drop
                    udp sport 67 drop
                    ip saddr 0.0.0.0 udp dport 67 accept
                    iifname . ether saddr . ip saddr @senders accept
                    drop
                }}
            }}
            {senders}{cards}
            table inet {table}
            delete table inet {table}
            table inet {table} {{
                chain to_host {{
                    type filter hook input priority -10
                    iifname != {bridges} accept
                    ct state established,related ct direction reply accept
                    ip daddr 255.255.255.255 udp dport 67 accept
                    {renewals}{resolvers}
                    reject
                }}
                chain through_host {{
                    type filter hook forward priority -10
                    {neighbours}
                    iifname {bridges} oifname \"anb*\" reject
                    oifname {bridges} ct state established,related accept
                    oifname {bridges} drop
                    iifname != {bridges} accept
                    {allowed}{refused}{the_rest}
                }}
                chain translation {{
                    type nat hook postrouting priority 100
                    ip saddr {block}/16 ip daddr != {block}/16 ip daddr != 224.0.0.0/3 masquerade
                }}
            }}\n"
        )
    }
}

fn subnets(ledger: &Ledger) -> BTreeSet<u8> {
    ledger.guests.values().map(|record| record.lease.subnet).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_passes_libvirts_schema() {
        crate::testing::validate(&Plan([10, 213]).network(255)).unwrap();
    }
}
