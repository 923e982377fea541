//! Telling whether anybody is using a workspace.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpStream},
    time::Duration,
};

use serde::Deserialize;

use crate::{Activity, JUPYTER_PORT};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: u64 = 1 << 20;
/// Linux reports times in hundredths of a second.
const MILLIS_PER_TICK: u64 = 10;

/// A kernel or a terminal.
#[derive(Deserialize)]
struct Session {
    last_activity: String,
    execution_state: Option<String>,
}

pub fn measure() -> io::Result<Activity> {
    let sessions: Vec<_> =
        ["kernels", "terminals"].into_iter().filter_map(|kind| sessions(kind).ok()).flatten().collect();
    Ok(Activity {
        cpu_millis: cpu_ticks()? * MILLIS_PER_TICK,
        has_busy_kernel: sessions.iter().any(|session| session.execution_state.as_deref() == Some("busy")),
        last_heard: sessions.into_iter().map(|session| session.last_activity).max().unwrap_or_default(),
    })
}

fn sessions(kind: &str) -> io::Result<Vec<Session>> {
    let (mut jupyter, mut reply) = (TcpStream::connect((Ipv4Addr::LOCALHOST, JUPYTER_PORT))?, String::new());
    jupyter.set_read_timeout(Some(TIMEOUT))?;
    write!(jupyter, "GET /api/{kind}?no_track_activity=1 HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    jupyter.take(MAX_REPLY_BYTES).read_to_string(&mut reply)?;
    Ok(serde_json::from_str(reply.split_once("\r\n\r\n").unwrap_or_default().1)?)
}

/// Of the other processes on this loopback, and of the children that they have waited for.
fn cpu_ticks() -> io::Result<u64> {
    let (network, own) = (fs::read_link("/proc/self/ns/net")?, std::process::id());
    let ticks = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.parse::<u32>().ok().filter(|&id| id != own)?;
        fs::read_link(entry.path().join("ns/net")).ok().filter(|theirs| *theirs == network)?;
        let facts = fs::read(entry.path().join("stat")).ok()?;
        let after_name = String::from_utf8_lossy(&facts).rsplit_once(") ")?.1.to_owned();
        after_name.split(' ').skip(11).take(4).map(|field| field.parse::<u64>().ok()).sum::<Option<u64>>()
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(ticks).sum())
}
