//! The keeper stands beside a workload, outside its container but on its loopback and its folders.
//! Files and connections reach a workload only through it, in the same way under every driver.
//!
//! A tenant may be able to take over its own keeper, so the gateway trusts one with nothing but that workload.

mod activity;
pub mod client;
pub mod files;
pub mod pod;
pub mod server;
pub mod wire;

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

/// The folders that a workload sees.
pub const WORK: &str = "/anser/work";
pub const OUTPUT: &str = "/anser/output";
pub const CHECKPOINT: &str = "/anser/checkpoint";
pub const HOME: &str = "/anser/home";
/// On a workspace's loopback.
pub const JUPYTER_PORT: u16 = 8888;
/// The name of an abstract unix socket.
pub const HANDLER_SOCKET: &str = "anser-handler";
/// Where a keeper listens in a pod or a VM.
pub const PORT: u16 = 7600;
/// Whom a workload runs as, in its own eyes.
pub const USER_ID: u32 = 1000;
pub const PASSWD: &str =
    "root:x:0:0::/root:/bin/sh\nanser::1000:1000::/anser/home:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n";
pub const GROUP: &str = "root:x:0:\nanser:x:1000:\nnogroup:x:65534:\n";

/// A connection starts with this, and gets a `Result` back. Anything further is as each request says.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub token: String,
    pub request: Request,
}

impl Greeting {
    /// Comparing keyed hashes first keeps the time from telling how much of a token is right.
    pub fn has_token(&self, token: &str) -> bool {
        let blind = RandomState::new();
        blind.hash_one(&self.token) == blind.hash_one(token) && self.token == token
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Ping,
    /// Answers whether the command is still to start. If so it takes an archive for the working folder, and starts it.
    Begin,
    /// Sends SIGTERM, and SIGKILL after the grace.
    Terminate {
        grace_seconds: u64,
    },
    /// Takes an archive, and unpacks it at this path in the first volume.
    Put(String),
    /// Gives that path as an archive.
    Get(String),
    GetOutput,
    /// Becomes a connection to this port.
    Connect(u16),
    /// Is passed to the process that listens at [`HANDLER_SOCKET`], so that nothing copies what it carries.
    HandOver,
    /// Once this connection closes, the keeper does as for [`Self::Quit`].
    Tether,
    Activity,
    /// Ends the command and the keeper.
    Quit,

    /// In a sandbox: gives the state now and at each change.
    Watch,
    /// In a sandbox: gives the command's output from this byte to its end.
    Log(u64),
    /// In a sandbox: answers with the keeper's own.
    ProcessId,

    /// In a pod: is kept to be the standard input of the worker with this name.
    WorkerChannel(String),
    /// In a pod: starts it. The keeper then names each model folder that it needs, and takes an archive.
    StartWorker {
        name: String,
        config: String,
    },
    /// In a pod: ends it, and answers with an [`Exit`].
    StopWorker(String),
    /// In a pod: answers with the pod's.
    Address,
    /// In a pod: the text of the command's `/etc/hosts`.
    Hosts(String),

    /// In a runner: takes its orders, and makes the sandbox whose keeper answers the rest.
    Prepare,

    /// These three are for a tenant's own VM, whose driver answers in a keeper's place. Becomes its serial console.
    Console,
    /// Becomes a VNC connection to its screen.
    Screen,
    Reboot {
        is_hard: bool,
    },
}

/// What a runner, a VM for one workload, finds in its seed.
#[derive(Serialize, Deserialize)]
pub struct Charter {
    pub token: String,
    /// The serial number of the disk for the keeper's own files.
    pub own_disk: String,
    pub is_for_workers: bool,
}

/// Signs of life. Each means something only in comparison with an earlier one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub cpu_millis: u64,
    pub has_busy_kernel: bool,
    /// When Jupyter last heard from a kernel or a terminal.
    pub last_heard: String,
}

/// How a model worker ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// Such as "exit status: 1" or "signal: 11 (SIGSEGV)".
    pub status: String,
    /// The end of what it wrote to standard error. A tenant's model may have written it.
    pub last_output: String,
}
