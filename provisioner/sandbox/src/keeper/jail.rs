//! What the command sees, as arguments for bubblewrap.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Seek, Write},
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
    process::Command,
};

use anser_keeper::{GROUP, HOME, OUTPUT, PASSWD, USER_ID, WORK};
use rustix::{fs::MemfdFlags, io::FdFlags};

use super::{Jail, Staged, filter, network::NAME_SERVER, peers::Peers, stage};
use crate::host::tool;

const HOST_FOLDERS: [&str; 6] = ["usr", "bin", "sbin", "lib", "lib32", "lib64"];
/// What in the host's `/etc` programs need, and tells nothing about the host. Each is the start of a name.
#[rustfmt::skip]
const HOST_SETTINGS: [&str; 18] = [
    "alternatives", "ssl/certs", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "ld.so.", "localtime", "os-release", "mime.types",
    "protocols", "services", "python3", "java", "fonts", "terminfo", "inputrc", "X11", "xdg",
];
/// These are the jail's own, whatever an image has there.
const OWN_FOLDERS: [&str; 7] = ["anser", "dev", "etc", "proc", "run", "sys", "tmp"];
const OWN_SETTINGS: [&str; 5] = ["passwd", "group", "shadow", "hosts", "resolv.conf"];
const GPU_CONTROLS: [&str; 3] = ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];
const DRIVER_FOLDERS: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64"];
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Default)]
pub struct Arguments {
    words: Vec<OsString>,
    /// They come last, so that no mount is made through one.
    links: Vec<OsString>,
    /// Open until bubblewrap has started.
    passed: Vec<OwnedFd>,
}

impl Arguments {
    pub fn new(jail: &Jail, volumes: &[Staged], is_own_user: bool, disks_are_bounded: bool) -> io::Result<Self> {
        let (mut it, user, mut variables) = (Self::default(), USER_ID.to_string(), jail.variables.clone());
        let host_name = jail.peers.map_or_else(|| "anser".into(), |peers| anser_provisioner::node_name(peers.rank));
        it.add([
            "--unshare-user",
            "--unshare-pid",
            "--unshare-ipc",
            "--unshare-uts",
            "--unshare-cgroup-try",
            "--disable-userns",
        ]);
        it.add([
            "--new-session",
            "--die-with-parent",
            "--cap-drop",
            "ALL",
            "--uid",
            &user,
            "--gid",
            &user,
            "--hostname",
            &host_name,
        ]);
        it.add(["--clearenv", "--proc", "/proc", "--dev", "/dev", "--chdir", &jail.directory]);
        let filter = it.pass_bytes(&filter::program(disks_are_bounded)?)?;
        it.add(["--seccomp", &filter]);
        for (folder, path) in [("work", WORK), ("output", OUTPUT), ("home", HOME), ("tmp", "/tmp")] {
            it.mount("--bind", stage::scratch(folder), path);
        }
        for (index, volume) in volumes.iter().enumerate() {
            it.mount(if volume.is_read_only { "--ro-bind" } else { "--bind" }, stage::volume(index), &volume.path);
        }
        let mut path = DEFAULT_PATH.to_owned();
        if jail.root.is_some() {
            it.show_around(&stage::at("root"), "", volumes)?;
            it.show(&stage::at("root"), "etc", |name| !OWN_SETTINGS.contains(&name))?;
        } else {
            it.show_host(jail, is_own_user)?;
            let bins = jail.host_paths.iter().map(|folder| format!("{}/bin:", folder.display()));
            path = format!("{}{path}:/anser/bin", bins.collect::<String>());
        }
        variables.entry("PATH".into()).or_insert(path);
        variables.entry("LANG".into()).or_insert("C.UTF-8".into());

        let hosts =
            format!("127.0.0.1 localhost anser\n::1 localhost\n{}", jail.peers.map(Peers::hosts).unwrap_or_default());
        let resolver = jail.resolver.clone().unwrap_or_else(|| format!("nameserver {NAME_SERVER}\n"));
        for (name, text) in [("passwd", PASSWD), ("group", GROUP), ("hosts", &hosts), ("resolv.conf", &resolver)] {
            let contents = it.pass_bytes(text.as_bytes())?;
            it.add(["--perms", "0644", "--file", &contents, &format!("/etc/{name}")]);
        }
        let system = if jail.devices.is_empty() { "/sys/devices/system/cpu" } else { "/sys" };
        it.mount("--ro-bind-try", system, system);
        if !jail.devices.is_empty() {
            it.show_gpus(jail);
            variables
                .entry("LD_LIBRARY_PATH".into())
                .and_modify(|path| *path += ":/anser/nvidia")
                .or_insert("/anser/nvidia".into());
        }
        variables.iter().for_each(|(name, value)| it.add(["--setenv", name, value]));
        it.words.append(&mut it.links);
        it.add(["--remount-ro", "/"]);
        Ok(it)
    }

    pub fn add<const N: usize>(&mut self, words: [&str; N]) {
        self.words.extend(words.map(Into::into));
    }

    fn mount(&mut self, how: &str, source: impl AsRef<OsStr>, target: impl AsRef<OsStr>) {
        self.words.extend([how.into(), source.as_ref().into(), target.as_ref().into()]);
    }

    /// Shows, read-only, those entries of one of `root`'s folders that are `wanted`.
    fn show(&mut self, root: &Path, folder: &str, wanted: impl Fn(&str) -> bool) -> io::Result<()> {
        if !root.join(folder).symlink_metadata().is_ok_and(|kind| kind.is_dir()) {
            return Ok(());
        }
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let target = Path::new("/").join(folder).join(entry.file_name());
            match fs::read_link(entry.path()) {
                _ if !entry.file_name().to_str().is_some_and(&wanted) => {}
                Ok(link) => self.links.extend(["--symlink".into(), link.into(), target.into()]),
                Err(_) => self.mount("--ro-bind", entry.path(), target),
            }
        }
        Ok(())
    }

    /// Shows all of an image's folder but the places of volumes. A read-only folder could not take a new mount point.
    fn show_around(&mut self, root: &Path, folder: &str, volumes: &[Staged]) -> io::Result<()> {
        let below = volumes.iter().filter_map(|it| Path::new(&it.path).strip_prefix(Path::new("/").join(folder)).ok());
        let mut taken: BTreeMap<_, _> =
            below.filter_map(|rest| Some((rest.iter().next()?.to_str()?, rest.iter().count() > 1))).collect();
        if folder.is_empty() {
            taken.extend(OWN_FOLDERS.map(|name| (name, false)));
        }
        self.show(root, folder, |name| !taken.contains_key(name))?;
        for (name, _) in taken.into_iter().filter(|&(_, is_on_the_way)| is_on_the_way) {
            let inner = format!("{folder}/{name}");
            let inner = inner.trim_start_matches('/');
            // A link could lead out of the image.
            if root.join(inner).symlink_metadata().is_ok_and(|kind| kind.is_dir()) {
                self.show_around(root, inner, volumes)?;
            }
        }
        Ok(())
    }

    fn show_host(&mut self, jail: &Jail, is_own_user: bool) -> io::Result<()> {
        self.show(Path::new("/"), "", |name| HOST_FOLDERS.contains(&name))?;
        for folder in ["", "ssl/", "pki/", "pki/tls/"] {
            let is_wanted = |name: &str| {
                HOST_SETTINGS.iter().filter_map(|it| it.strip_prefix(folder)).any(|start| name.starts_with(start))
            };
            self.show(Path::new("/"), format!("etc/{folder}").trim_end_matches('/'), is_wanted)?;
        }
        for (index, path) in jail.host_paths.iter().enumerate() {
            self.mount("--ro-bind", stage::at(format_args!("path{index}")), path);
        }
        // Another user cannot enter it anyway.
        let shown = HOST_FOLDERS.map(|name| Path::new("/").join(name));
        if is_own_user && shown.iter().chain(&jail.host_paths).any(|folder| jail.hidden.starts_with(folder)) {
            self.words.extend(["--tmpfs".into(), jail.hidden.clone().into()]);
        }
        // Debian has no `python`, which is what people type.
        self.add(["--symlink", "/usr/bin/python3", "/anser/bin/python"]);
        Ok(())
    }

    /// An image lacks the driver's libraries, which must match the host's kernel.
    fn show_gpus(&mut self, jail: &Jail) {
        for (index, device) in jail.devices.iter().enumerate() {
            self.mount("--dev-bind", stage::at(format_args!("device{index}")), device);
        }
        GPU_CONTROLS.iter().for_each(|device| self.mount("--dev-bind-try", device, device));
        for entry in DRIVER_FOLDERS.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten() {
            if ["libcuda.so", "libnvidia-", "libnvcuvid.so"]
                .iter()
                .any(|start| entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()))
            {
                self.mount("--ro-bind-try", entry.path(), Path::new("/anser/nvidia").join(entry.file_name()));
            }
        }
    }

    /// Returns the number under which bubblewrap has it.
    pub fn pass(&mut self, descriptor: impl Into<OwnedFd>) -> io::Result<String> {
        let descriptor = self.passed.push_mut(descriptor.into());
        rustix::io::fcntl_setfd(&*descriptor, FdFlags::empty())?;
        Ok(descriptor.as_raw_fd().to_string())
    }

    fn pass_bytes(&mut self, bytes: &[u8]) -> io::Result<String> {
        let mut file = File::from(rustix::fs::memfd_create("anser", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes).and_then(|()| file.rewind())?;
        self.pass(file)
    }

    /// They go in a file, as any user of the host can read a command line.
    pub fn command(&mut self, command: &[String]) -> io::Result<Command> {
        let words: Vec<u8> =
            self.words.iter().flat_map(|word| word.as_encoded_bytes().iter().copied().chain([0])).collect();
        let mut bubblewrap = tool("bwrap");
        bubblewrap.args(["--args", &self.pass_bytes(&words)?, "--"]).args(command);
        Ok(bubblewrap)
    }
}
