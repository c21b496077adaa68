#!/bin/sh
# Installs the Debian packages that the lab and the tests need, if any is missing.
set -eu
command -v dpkg-query >/dev/null || exit 0

missing=
for package in python3 python3-venv python3-dev git gcc libc6-dev quilt cron openssh-client iproute2 systemd dbus \
  curl procps unzip zip util-linux libibverbs1 libnl-3-200 libnl-route-3-200 libnuma1 libcurl4 libgomp1; do
  case $(dpkg-query --show --showformat='${db:Status-Status}' "$package" "${package}t64" 2>/dev/null) in
    installed* | *-installedinstalled) ;;
    *) missing="$missing $package" ;;
  esac
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
  echo "not root, so these packages were not installed:$missing" >&2
  exit 0
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
