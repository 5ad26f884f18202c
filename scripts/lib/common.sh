# Sourced by every script: where the checkout, the cache and the build are.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=$(realpath -m "${NODEDIFF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nodediff}")

# ONNX Runtime's wheels report to their makers unless this is set before they load.
export ORT_DISABLE_TELEMETRY=1

# One of CMakePresets.json, and its folder.
preset=development
if [[ ${NODEDIFF_SANITIZE:-0} == 1 ]]; then
  preset=sanitize
  export LSAN_OPTIONS=suppressions=$root/scripts/lib/leaks.txt:print_suppressions=0
fi
preset=${NODEDIFF_PRESET:-$preset}
build=$root/build-$preset
build=${build%-development}

say() { echo "${0##*/}: $*" >&2; }

# Ends the script as for bad usage, because status 1 means a finding.
die() {
  say "$@"
  exit 2
}

# Waits for an exclusive lock on a file, and holds it until this shell ends.
lock() {
  local descriptor
  mkdir -p "$(dirname "$1")"
  exec {descriptor}>"$1"
  if ! flock --nonblock "$descriptor"; then
    say "waiting for another process that holds $1"
    flock "$descriptor"
  fi
}
