//! Limits that a worker puts on itself, and cannot lift.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use anser_tensor::frame::WorkerConfig;
use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::{
    net::{AddressFamily, SocketType},
    process::{Resource, Rlimit, setrlimit},
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The engine reads these to choose its kernels.
const CPU_DESCRIPTIONS: [&str; 2] = ["/proc/cpuinfo", "/sys/devices/system/cpu"];
/// What NVIDIA's driver and libraries read, and what they also write. They write their threads' names.
#[rustfmt::skip]
const GPU_READABLE: [&str; 12] = [
    "/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/cuda", "/proc/devices",
    "/proc/driver/nvidia", "/proc/modules", "/proc/self", "/proc/sys/vm", "/sys",
];
const GPU_WRITABLE: [&str; 4] = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/proc/self/task"];

#[derive(Debug, thiserror::Error)]
pub enum ConfineError {
    #[error("it already has several threads")]
    Threads,
    #[error(
        "this kernel does not enforce Landlock (Linux 5.13 or later, with `landlock` in the `lsm=` boot option); \
         set `require_landlock = false` to let workers read whatever the server's user can"
    )]
    NoLandlock,
    #[error("it could still {0}")]
    Ineffective(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Os(#[from] rustix::io::Errno),
    #[error(transparent)]
    Landlock(#[from] landlock::RulesetError),
    #[error(transparent)]
    Filter(#[from] seccompiler::BackendError),
    #[error(transparent)]
    Seccomp(#[from] seccompiler::Error),
}

pub fn process(config: &WorkerConfig, gpu: &[PathBuf]) -> Result<(), ConfineError> {
    if fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(ConfineError::Threads);
    }
    // If the machine runs out of memory, the kernel should end a worker and not the gateway.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    for (resource, limit) in [(Resource::Data, config.memory_bytes), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    let providers = ["shared", "cuda", "tensorrt"]
        .map(|name| config.library.with_file_name(format!("libonnxruntime_providers_{name}.so")));
    let mut readable = vec![config.models.as_path(), &config.xgboost, &config.openvino];
    readable.extend(providers.iter().filter(|_| !gpu.is_empty()).map(|path| path.as_path()));
    thread(&readable, gpu, config.require_landlock)
}

/// Confines the calling thread, and every thread that it starts later.
fn thread(readable: &[&Path], gpu: &[PathBuf], require_landlock: bool) -> Result<(), ConfineError> {
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;

    let files_confined = restrict_files(readable, gpu)?;
    // A GPU's worker may open files for writing, and only Landlock says which.
    if (require_landlock || !gpu.is_empty()) && !files_confined {
        return Err(ConfineError::NoLandlock);
    }
    seccompiler::apply_filter(&system_call_filter(!gpu.is_empty())?)?;

    if files_confined && fs::read_dir("/").is_ok() {
        return Err(ConfineError::Ineffective("list the root folder"));
    }
    if rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None).is_ok() {
        return Err(ConfineError::Ineffective("open a socket"));
    }
    Ok(())
}

fn restrict_files(readable: &[&Path], gpu: &[PathBuf]) -> Result<bool, landlock::RulesetError> {
    // An older kernel enforces the part that it knows, and the system call filter covers the rest.
    let (abi, for_gpu) = (ABI::V6, |paths: &'static [&str]| paths.iter().filter(|_| !gpu.is_empty()).map(Path::new));
    let readable = CPU_DESCRIPTIONS.iter().map(Path::new).chain(for_gpu(&GPU_READABLE)).chain(readable.iter().copied());
    let using = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .handle_access(AccessNet::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile | AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(for_gpu(&GPU_WRITABLE).chain(gpu.iter().map(PathBuf::as_path)), using))?
        .restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}

#[rustfmt::skip]
const ALWAYS_ALLOWED: &[libc::c_long] = &[
    // Descriptors that are open already, and files that Landlock lets through.
    libc::SYS_read, libc::SYS_readv, libc::SYS_pread64, libc::SYS_write, libc::SYS_writev, libc::SYS_recvfrom,
    libc::SYS_sendto, libc::SYS_lseek, libc::SYS_close, libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx,
    libc::SYS_readlinkat, libc::SYS_faccessat, libc::SYS_getdents64, libc::SYS_getcwd, libc::SYS_ppoll,
    libc::SYS_epoll_create1, libc::SYS_epoll_ctl, libc::SYS_epoll_pwait,
    // Memory.
    libc::SYS_brk, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_mprotect, libc::SYS_madvise,
    // Threads.
    libc::SYS_futex, libc::SYS_set_robust_list, libc::SYS_rseq, libc::SYS_sched_yield, libc::SYS_sched_getaffinity,
    libc::SYS_getcpu, libc::SYS_exit, libc::SYS_exit_group, libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn, libc::SYS_sigaltstack, libc::SYS_restart_syscall,
    // Facts about the process and the time.
    libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getrandom, libc::SYS_clock_gettime, libc::SYS_gettimeofday,
    libc::SYS_clock_nanosleep, libc::SYS_nanosleep,
];

#[cfg(target_arch = "x86_64")]
const ALSO_ALLOWED: &[libc::c_long] = &[libc::SYS_stat, libc::SYS_lstat, libc::SYS_readlink, libc::SYS_arch_prctl];
#[cfg(not(target_arch = "x86_64"))]
const ALSO_ALLOWED: &[libc::c_long] = &[];

/// The driver is spoken to through `ioctl` and shared mappings. CUDA also listens on a unix socket, but connects to none.
#[rustfmt::skip]
const ALLOWED_WITH_GPU: &[libc::c_long] = &[
    libc::SYS_ioctl, libc::SYS_mmap, libc::SYS_openat, libc::SYS_eventfd2, libc::SYS_pipe2,
    libc::SYS_bind, libc::SYS_listen, libc::SYS_setsockopt, libc::SYS_sysinfo, libc::SYS_uname, libc::SYS_getuid,
    libc::SYS_geteuid, libc::SYS_get_mempolicy, libc::SYS_sched_get_priority_min, libc::SYS_sched_get_priority_max,
    #[cfg(target_arch = "x86_64")] libc::SYS_poll,
];

fn system_call_filter(has_gpu: bool) -> Result<BpfProgram, seccompiler::BackendError> {
    let condition = |argument: u8, mask: i32, value: i32| {
        let operator = SeccompCmpOp::MaskedEq(u64::from(mask.cast_unsigned()));
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, u64::from(value.cast_unsigned()))
    };
    let masked = |argument, mask, value| SeccompRule::new(vec![condition(argument, mask, value)?]);
    let writing = libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC;
    let mut rules: BTreeMap<_, _> = ALWAYS_ALLOWED.iter().chain(ALSO_ALLOWED).map(|&call| (call, vec![])).collect();
    rules.extend([
        (libc::SYS_openat, vec![masked(2, writing, libc::O_RDONLY)?]),
        // The memory limit counts neither shared mappings nor those that pose as a stack.
        (libc::SYS_mmap, vec![masked(3, libc::MAP_SHARED | libc::MAP_GROWSDOWN, 0)?]),
        (libc::SYS_clone, vec![masked(0, libc::CLONE_THREAD, libc::CLONE_THREAD)?]),
        // A descriptor's own flags, which listing a folder reads. Other commands could signal another process.
        (
            libc::SYS_fcntl,
            vec![
                masked(1, -1, libc::F_GETFL)?,
                masked(1, -1, libc::F_SETFL)?,
                masked(1, -1, libc::F_GETFD)?,
                masked(1, -1, libc::F_SETFD)?,
            ],
        ),
        // `abort` signals its own process.
        (libc::SYS_tgkill, vec![masked(0, -1, std::process::id().cast_signed())?]),
    ]);
    if has_gpu {
        rules.extend(ALLOWED_WITH_GPU.iter().map(|&call| (call, vec![])));
        // A datagram socket could send without connecting.
        let unix_packets = vec![condition(0, -1, libc::AF_UNIX)?, condition(1, 0xf, libc::SOCK_SEQPACKET)?];
        rules.insert(libc::SYS_socket, vec![SeccompRule::new(unix_packets)?]);
        rules.insert(libc::SYS_prlimit64, vec![masked(0, -1, 0)?]);
    }
    // "No such call" makes libc fall back, for example from `clone3`, whose flags a filter cannot see.
    let otherwise = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    SeccompFilter::new(rules, otherwise, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()
}

#[cfg(test)]
mod tests {
    use std::{
        net::{TcpListener, TcpStream},
        os::unix::net::{UnixDatagram, UnixListener, UnixStream},
        process::Command,
    };

    use super::*;

    #[test]
    fn a_confined_worker_reads_its_folder_and_reaches_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let (own, marker, socket) = (root.path().join("own"), root.path().join("marker"), root.path().join("socket"));
        fs::create_dir(&own).unwrap();
        fs::write(own.join("model"), "weights").unwrap();
        fs::write(&marker, "secret").unwrap();
        std::os::unix::fs::symlink(&marker, own.join("link")).unwrap();
        let (tcp, _unix) = (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(&socket).unwrap());
        let address = tcp.local_addr().unwrap();

        let reachable = || {
            [
                ("a marker file", fs::read(&marker).is_ok()),
                ("a link to it", fs::read(own.join("link")).is_ok()),
                ("a new file", fs::write(own.join("new"), "").is_ok()),
                ("a TCP socket", TcpStream::connect(address).is_ok()),
                ("a unix socket", UnixStream::connect(&socket).is_ok()),
                ("a datagram socket", UnixDatagram::unbound().is_ok()),
                ("a program", Command::new("/bin/true").status().is_ok()),
            ]
        };
        assert!(reachable().iter().all(|&(_, reached)| reached), "{:?}", reachable());

        let [given, other] = ["gpu0", "gpu1"].map(|name| root.path().join(name));
        [&given, &other].into_iter().for_each(|device| fs::write(device, "").unwrap());
        for gpu in [&[], std::slice::from_ref(&given)] {
            let confined = || {
                thread(&[&own], gpu, true).unwrap();
                // A thread started afterwards, as the engine's are, inherits the confinement.
                let reached = std::thread::scope(|scope| scope.spawn(reachable).join().unwrap());
                assert!(reached.iter().all(|&(_, reached)| !reached), "{reached:?}");
                assert_eq!(fs::read(own.join("model")).unwrap(), b"weights");
                let opens = |device| fs::File::options().read(true).write(true).open(device).is_ok();
                assert_eq!([opens(&given), opens(&other)], [!gpu.is_empty(), false]);
            };
            std::thread::scope(|scope| scope.spawn(confined).join().unwrap());
        }
    }
}
