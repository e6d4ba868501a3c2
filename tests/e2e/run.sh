#!/usr/bin/env bash
# Builds both images, starts a real node, and runs a command beside it: by default the tests of this folder.
# It needs root on Debian with cgroup v1, and installs the packages below. No registry and no Docker are used.
set -euo pipefail
cd "$(dirname "$0")/../.."
WORK=$PWD/.tools/e2e
export K8S_BIN=$PWD/.tools/cluster/bin STATE=$WORK/state BUILDAH_ISOLATION=chroot
PACKAGES=(buildah containerd containernetworking-plugins debootstrap gcc iproute2 iptables libc6-dev openssl runc)

((EUID == 0)) || { echo "make e2e needs root" >&2; exit 1; }
if ! dpkg -s "${PACKAGES[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  apt-get install -qq --yes --no-install-recommends "${PACKAGES[@]}"
fi
mkdir -p "$WORK"
buildah() { command buildah --root "$WORK/images" --runroot "$WORK/run" --storage-driver overlay "$@"; }

if ! buildah inspect localhost/base >/dev/null 2>&1; then
  rm -rf "$WORK/base"
  debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$WORK/base" >"$WORK/base.log"
  # The build trusts what this machine trusts, as it must behind a proxy.
  cp -r /usr/local/share/ca-certificates "$WORK/base/usr/local/share/"
  chroot "$WORK/base" update-ca-certificates >>"$WORK/base.log"
  printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$WORK/base/etc/pip.conf"
  container=$(buildah from scratch)
  buildah add -q "$container" "$WORK/base" /
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  buildah commit -q --rm "$container" localhost/base
  rm -rf "$WORK/base"
fi

trap 'tests/e2e/cluster.sh down' EXIT
tests/e2e/cluster.sh up
for image in operator engine; do
  buildah build --layers --pull-never --build-arg BASE=localhost/base --target $image -t localhost/envelope-$image:e2e . >"$WORK/$image.log"
  rm -f "$WORK/image.tar"
  buildah push -q localhost/envelope-$image:e2e "docker-archive:$WORK/image.tar:localhost/envelope-$image:e2e"
  tests/e2e/cluster.sh load "$WORK/image.tar"
done
rm "$WORK/image.tar"
(($#)) || set -- .venv/bin/pytest tests/e2e -m e2e
tests/e2e/cluster.sh exec "$@"
