# shellcheck shell=bash
# Installers that do nothing when what they install is there. Sourced by the test and benchmark scripts.

# The locks are made for Python 3.11.
PYTHON=${PYTHON:-$(command -v python3.11 || echo python3)}

# The tests run their own daemons. With these ahead of Debian's helpers, a package starts and enables none.
write_service_stubs() {
  local helper
  for helper in deb-systemd-invoke invoke-rc.d update-rc.d; do ln -s /bin/true "$1/$helper"; done
  cat >"$1/deb-systemd-helper" <<'END'
#!/bin/sh
case " $* " in *" was-enabled "* | *" enable "*) exit 1 ;; esac
exec /usr/bin/deb-systemd-helper "$@"
END
  chmod +x "$1/deb-systemd-helper"
}

# install_package PACKAGE...: install Debian packages, with sudo unless run as root.
install_package() {
  # apt waits for another's installation, but not for another's update.
  local apt=(flock /var/lib/apt env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=900) stubs
  [[ $EUID -eq 0 ]] || apt=(sudo "${apt[@]}")
  echo "installing $*" >&2
  stubs=$(mktemp -d)
  write_service_stubs "$stubs"
  if ! { command -v apt-get >/dev/null && "${apt[@]}" update &&
    "${apt[@]}" -o "DPkg::Path=$stubs:/usr/sbin:/usr/bin:/sbin:/bin" \
      install -y --no-install-recommends --no-remove "$@" >/dev/null; }; then
    echo "install what Debian and Ubuntu call $*, and try again" >&2
    rm -r "$stubs"
    exit 1
  fi
  rm -r "$stubs"
}

# ensure_files FILE=PACKAGE...: install, in one go, the packages whose file is missing. A bare name is a program.
ensure_files() {
  local pair missing=()
  for pair; do
    if ! [[ $pair == /* && -e ${pair%=*} ]] && ! PATH=$PATH:/usr/sbin:/sbin command -v "${pair%=*}" >/dev/null; then
      missing+=("${pair#*=}")
    fi
  done
  ((${#missing[@]} == 0)) || install_package "${missing[@]}"
}

# ensure_program PROGRAM PACKAGE
ensure_program() {
  command -v "$1" >/dev/null || install_package "$2"
}

# ensure_locked_venv FOLDER LOCK [INTERPRETER]: make FOLDER a venv that holds exactly the full lock LOCK.
ensure_locked_venv() {
  local venv=$1 lock=$2 uv=${XDG_CACHE_HOME:-$HOME/.cache}/anser-dev/uv
  cmp -s "$lock" "$venv/installed.txt" && return
  if [[ ! -x $uv/bin/uv ]]; then
    "$PYTHON" -c 'import ensurepip' 2>/dev/null || install_package python3-venv
    "$PYTHON" -m venv "$uv"
    "$uv/bin/pip" install -q --disable-pip-version-check uv==0.13.15
  fi
  "$uv/bin/uv" venv -q --clear -p "${3:-$uv/bin/python}" "$venv"
  "$uv/bin/uv" pip install -q --no-deps --compile-bytecode -p "$venv" -r "$lock"
  cp "$lock" "$venv/installed.txt"
}
