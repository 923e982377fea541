# shellcheck shell=bash
# Makes bootable disks out of Debian's packages, with no VM and no loop device. It works in the folder BUILD.

# shellcheck disable=SC2034 # For the scripts that source this.
DISK_TOOLS=(cpio=cpio depmod=kmod mcopy=mtools sfdisk=fdisk mke2fs=e2fsprogs syslinux=syslinux mmdebstrap=mmdebstrap
  /usr/lib/syslinux/mbr/mbr.bin=syslinux-common qemu-img=qemu-utils)
GUEST_MODULES=(virtio_pci virtio_blk virtio_net virtio-rng isofs crc32c_generic ext4 button evdev)

# unpack_kernel FLAVOUR [PACKAGE...]: unpack a kernel, such as cloud-amd64, and what boots it into BUILD/debs.
unpack_kernel() {
  local kernel deb
  kernel=$(apt-cache depends "linux-image-$1" | awk '/Depends: linux-image/ { print $2 }')
  (cd "$BUILD" && apt-get -qq -o APT::Sandbox::User=root download "$kernel" busybox-static systemd-boot-efi "${@:2}")
  for deb in "$BUILD"/*.deb; do dpkg-deb -x "$deb" "$BUILD/debs"; done
  depmod -b "$BUILD/debs" "${kernel#linux-image-}"
}

# bootstrap ROOT PACKAGE,...: a small Debian, from the sources that this machine uses.
bootstrap() {
  local sources
  # shellcheck disable=SC2016 # apt expands these.
  sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Codename: bookworm' | sort -u)
  unshare --mount mmdebstrap --quiet --variant=essential --include="$2" \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' bookworm "$1" - <<<"$sources"
  rm -f "$1"/etc/ssh/ssh_host_* "$1"/etc/{apt/sources.list,hostname,resolv.conf}
}

# initramfs OUTPUT MODULE...: pack BUILD/root with busybox. Standard input is the end of its /init.
initramfs() {
  local output=$1 root=$BUILD/root module
  shift
  mkdir -p "$root"/{bin,dev,etc,modules,proc,sys,mnt,run,tmp}
  cp "$BUILD/debs/bin/busybox" "$root/bin/"
  modprobe -C /dev/null -d "$BUILD/debs" -S "$(ls "$BUILD/debs/lib/modules")" --show-depends -a "$@" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    cp "$module" "$root/modules/"
    echo "/modules/${module##*/}" >>"$root/modules/order"
  done
  install /dev/stdin "$root/etc/dhcp-hook" <<'END'
#!/bin/sh
[ "$1" = bound ] || exit 0
ifconfig "$interface" "$ip" netmask "$subnet"
route add default gw "$router"
echo "nameserver $dns" >/etc/resolv.conf
END
  {
    cat <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/sbin:/usr/bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
for module in $(cat /modules/order); do insmod "$module" 2>/dev/null; done
END
    cat
  } | install /dev/stdin "$root/init"
  (cd "$root" && find . | cpio --quiet -o -H newc) >"$output"
  rm -rf "$root"
}

# boot_disk OUTPUT INITRAMFS OPTIONS [ROOT]: a qcow2 that boots under BIOS and UEFI, with ROOT as its second partition.
boot_disk() {
  local raw=$BUILD/disk.raw boot=$BUILD/boot options="console=ttyS0 quiet net.ifnames=0 $3" root_mib=0
  [[ -z ${4-} ]] || root_mib=$(($(du -sm "$4" | cut -f1) * 5 / 4 + 256))
  rm -rf "$raw" "$boot"
  truncate -s "$((64 + root_mib))M" "$raw"
  printf '%s\n' '1M,63M,ef,*' ${4:+64M,,L} | sfdisk -q "$raw"
  dd if=/usr/lib/syslinux/mbr/mbr.bin of="$raw" conv=notrunc status=none

  mkdir -p "$boot"/{EFI/BOOT,loader/entries}
  cp "$BUILD"/debs/boot/vmlinuz-* "$boot/vmlinuz"
  cp "$2" "$boot/initrd"
  cp "$BUILD/debs/usr/lib/systemd/boot/efi/systemd-bootx64.efi" "$boot/EFI/BOOT/BOOTX64.EFI"
  printf '%s\n' 'linux /vmlinuz' 'initrd /initrd' "options $options" >"$boot/loader/entries/linux.conf"
  printf '%s\n' 'default linux' 'label linux' 'kernel vmlinuz' 'initrd initrd' "append $options" >"$boot/syslinux.cfg"
  mformat -i "$raw@@1M" -T $((63 * 2048)) -h 64 -s 32 -H 2048 ::
  mcopy -s -i "$raw@@1M" "$boot"/* ::
  syslinux --offset $((1 << 20)) --install "$raw"

  [[ -z ${4-} ]] || mke2fs -q -t ext4 -d "$4" -E offset=$((64 << 20)) "$raw" "${root_mib}M"
  qemu-img convert -f raw -O qcow2 "$raw" "$BUILD/disk.qcow2"
  rm "$raw"
  mv "$BUILD/disk.qcow2" "$1"
}
