#!/usr/bin/env bash
# install_boot.sh ROOT: boot systemd in ROOT. It runs as the first process of new namespaces; see install_debian.py.
set -euo pipefail

mount --bind "$1" "$1"
cd "$1"
mount -t proc proc proc
# Read-only, so that systemd expects no udev.
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
for device in full null random tty urandom zero; do
  touch "dev/$device"
  mount --bind "/dev/$device" "dev/$device"
done
mkdir dev/{net,pts}
touch dev/net/tun
mount --bind ../tun dev/net/tun
mount -t devpts -o newinstance,ptmxmode=666,gid=5 devpts dev/pts
ln -s pts/ptmx dev/ptmx

pivot_root . mnt
umount --lazy /mnt
exec env -i container=anser-test /lib/systemd/systemd
