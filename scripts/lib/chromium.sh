# Sourced by scripts/test: the browser that the HTML report is tested in.
# shellcheck shell=bash

# Where there is none, installs Debian's headless Chromium if that needs no password. Otherwise those tests are skipped.
ensure_chromium() {
  local name
  for name in chromium-headless-shell chromium google-chrome; do
    command -v "$name" >/dev/null && return
  done
  if ((EUID == 0)) && command -v apt-get >/dev/null; then
    say "installing Debian's chromium-headless-shell"
    { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      chromium-headless-shell fonts-dejavu-core; } &>"$cache/chromium.log" && return
  fi
  say "found no Chromium, so the HTML report is not tested"
}
