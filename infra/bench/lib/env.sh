# shellcheck shell=bash
# Shared settings and installers. Sourced by every command.
set -euo pipefail
HARNESS=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=infra/scripts/install.sh
source "$HARNESS/../scripts/install.sh"
export PEER_BENCH_CACHE=${PEER_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/peer-bench}
export PYTHONPATH=$HARNESS/lib PYTHONDONTWRITEBYTECODE=1 OPENBLAS_NUM_THREADS=1
export DO_NOT_TRACK=1 BENTOML_DO_NOT_TRACK=True HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1

# Servers run in folders of their own, where a relative path would break.
PEER_BENCH_CACHE=$(realpath -m "$PEER_BENCH_CACHE")
[[ -z ${ANSER_BIN:-} ]] || ANSER_BIN=$(realpath -m "$ANSER_BIN")

# ensure_venv NAME: install requirements/NAME.txt unless present; sets $VENV.
ensure_venv() {
  VENV=$PEER_BENCH_CACHE/venvs/$1
  ensure_locked_venv "$VENV" "$HARNESS/requirements/$1.txt"
}

# Build the open-loop generator. It has no dependencies, so rustc alone does it in seconds.
ensure_arrivals() {
  local program=$PEER_BENCH_CACHE/bin/arrivals sources=$HARNESS/arrivals/src
  [[ -x $program && -z $(find "$sources" -newer "$program") ]] && return
  mkdir -p "$PEER_BENCH_CACHE/bin"
  rustc --edition 2024 -O -o "$program" "$sources/main.rs"
}

require_anser() {
  if [[ ! -f ${ANSER_BIN:-} || ! -x $ANSER_BIN ]]; then
    echo "set ANSER_BIN to the path of a release build of anser" >&2
    exit 2
  fi
}

# run_tool NAME [ARGUMENT...]: replace this shell with lib/NAME.py.
run_tool() {
  ensure_venv tools
  exec "$VENV/bin/python" "$HARNESS/lib/$1.py" "${@:2}"
}
