"""A fresh Debian with its own systemd, whose only network is its loopback.

Its root is an ordinary user here, so it can change no setting of the kernel's.
"""

import json
import os
import shutil
import stat
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support import procfs
from support.install import attempt, output, packages
from support.variables import variable
from support.waiting import PATIENCE, until

BOOT = Path(__file__).with_name("install_boot.sh")
# The id here of its root. Its other users follow.
ROOT_ID = 1 << 30


def hand_over(folder):
    for path in [folder, *folder.rglob("*")]:
        if (found := path.lstat()).st_uid < ROOT_ID:
            os.lchown(path, found.st_uid + ROOT_ID, found.st_gid + ROOT_ID)
            if found.st_mode & (stat.S_ISUID | stat.S_ISGID):
                path.chmod(found.st_mode)


def new_cgroup(name, undo):
    def is_removed():
        attempt("find", group, "-depth", "-type", "d", "-delete")
        return not group.exists()

    top = output(attempt("findmnt", "--noheadings", "--first-only", "--output=TARGET", "--types=cgroup2"))
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    (group := Path(top + own, name)).mkdir()
    undo.callback(until, is_removed, f"{group} is removed")
    hand_over(group)
    return group


def new_user_namespace(undo):
    """The process that holds it."""
    command = ["unshare", "--user", "sh", "-c", "echo; exec cat"]
    holder = undo.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    holder.stdout.readline()
    for ids in ["uid_map", "gid_map"]:
        Path(f"/proc/{holder.pid}/{ids}").write_text(f"0 {ROOT_ID} 65536")
    return holder.pid


class Debian:
    """The packages are in its /srv."""

    def __init__(self, kind):
        self.pristine, self.packages = Path(variable("ANSER_TEST_DEBIAN"), kind), packages()
        self.init = self._undo = None

    def __enter__(self):
        with ExitStack() as undo:
            folder = Path(tempfile.mkdtemp(prefix="anser-debian-", dir="/var/tmp"))
            undo.callback(shutil.rmtree, folder)
            output(attempt("cp", "-a", "--reflink=auto", self.pristine, folder / "root"))
            for file in [*self.packages.glob("*.deb"), *self.packages.glob("*.tar.gz")]:
                shutil.copy(file, folder / "root/srv")
            # Open to all its users, as udev leaves it.
            os.mknod(folder / "tun", stat.S_IFCHR, os.makedev(10, 200))
            (folder / "tun").chmod(0o666)
            hand_over(folder)
            self._boot(folder, undo)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        with self._undo:
            # pytest shows it if the test has failed.
            print(self.attempt("journalctl --no-pager --lines 60 --unit 'anser*'").stdout)

    def _boot(self, folder, undo):
        script = f"""
            echo 0 >'{new_cgroup(folder.name, undo)}/cgroup.procs'
            exec nsenter --user --target {new_user_namespace(undo)} \
                unshare --mount --pid --net --uts --ipc --cgroup --kill-child bash -c "$0" boot root
        """
        with (folder / "log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
            parent = subprocess.Popen(
                ["sh", "-ec", script, BOOT.read_text()], cwd=folder, env=variables, **streams
            )
        undo.callback(parent.wait, PATIENCE)
        undo.callback(parent.kill)

        def has_booted():
            assert parent.poll() is None, (folder / "log").read_text()
            self.init = min(procfs.children(parent.pid), default=0)
            is_systemd = procfs.command_line(self.init).startswith("/lib/systemd/systemd")
            return is_systemd and self.attempt("systemctl is-active multi-user.target").returncode == 0

        until(has_booted, "Debian has booted")

    def attempt(self, script, stdin="", **variables):
        """Run a script as its root, in its /root."""
        variables = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"} | variables
        enter = ["nsenter", "--all", "--target", self.init]
        return attempt(*enter, "bash", "-ec", f"cd; {script}", stdin=stdin, env=variables)

    def run(self, script, stdin="", **variables):
        return output(self.attempt(script, stdin, **variables))

    def write(self, path, text):
        self.run(f"cat >{path}", text)

    def has(self, path):
        return self.attempt(f"test -e {path}").returncode == 0

    def unit(self, name, field):
        return self.run(f"systemctl show --value --property {field} {name}")

    def anser(self, key, arguments):
        return self.run(f"anser {arguments}", ANSER_API_KEY=key)

    def json(self, key, arguments):
        return json.loads(self.anser(key, f"--json {arguments}"))

    def operator_key(self):
        """Once the service answers."""

        def answers():
            assert self.unit("anser", "NRestarts") == "0", self.run("journalctl --lines 20 --unit anser")
            call = "anser tenants list"
            return not self.attempt(f"ANSER_API_KEY=$(cat /var/lib/anser/operator.key) {call}").returncode

        until(answers, "the service answers")
        return self.run("cat /var/lib/anser/operator.key")
