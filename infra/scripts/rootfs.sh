# shellcheck shell=bash
# Makes root file systems out of this machine's files, so that an image needs no container engine.

# start_rootfs ROOT
start_rootfs() {
  local folder
  umask 022
  mkdir -p "$1"/{etc,tmp,usr/{bin,sbin,lib,lib64}}
  chmod 755 "$1"
  chmod 1777 "$1/tmp"
  for folder in bin sbin lib lib64; do ln -sfn "usr/$folder" "$1/$folder"; done
  printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >"$1/etc/passwd"
  printf '%s\n' root:x:0: nogroup:x:65534: >"$1/etc/group"
}

# copy_libraries ROOT FILE...: copy the system's shared libraries that the files load.
copy_libraries() {
  local library
  # ldd fails on scripts and static programs, which load none.
  { ldd "${@:2}" 2>/dev/null || true; } | sed -nE 's@^\s(.* => )?((/usr)?/lib[^ ]*) \(0x.*@\2@p' | sort -u |
    while read -r library; do install -D "$library" "$1$library"; done
}

# copy_programs ROOT PATH...
copy_programs() {
  local program
  for program in "${@:2}"; do install -D "$program" "$1$program"; done
  copy_libraries "$@"
}

# copy_certificates ROOT: Mozilla's alone, as this machine's own bundle may trust its owner's authorities.
copy_certificates() {
  mkdir -p "$1/etc/ssl/certs"
  awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$1/etc/ssl/certs/ca-certificates.crt"
}
