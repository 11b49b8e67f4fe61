#!/usr/bin/env bash
# Builds two images, and runs e2e/pods in network, process and mount namespaces of its own, which end with it.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/.sandbox/pod-images
runtime=${XDG_CACHE_HOME:-$HOME/.cache}/machine-handover/container-runtime

# In the namespaces: keep what the kubelet and containerd write away from the host.
if [[ ${1:-} == isolated ]]; then
  for dir in /run /var/log /var/lib /opt; do mount -t tmpfs tmpfs $dir; done
  for tunable in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat /proc/sys/$tunable >"/run/${tunable//\//-}"
    mount --bind "/run/${tunable//\//-}" /proc/sys/$tunable
  done
  mount --make-rshared /
  ip link set lo up
  PATH=$runtime/usr/bin:$runtime/usr/sbin:$runtime/usr/lib/cni:$PATH "$work/pods.test" -images "$work" -ginkgo.v
  exit
fi

if ((EUID != 0)) || ! hash buildah ip apt-get 2>/dev/null; then
  echo "This needs root on Debian, with its packages buildah and iproute2. make test needs none of them." >&2
  exit 2
fi
# Unpacked rather than installed, since the packages would start a service.
if [[ ! -e $runtime/complete ]]; then
  mkdir -p "$runtime"
  (cd "$runtime" && apt-get download --quiet containerd runc containernetworking-plugins &&
    for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done && touch complete)
fi

rm -rf "$work"
mkdir -p "$work/pause"
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$work/storage" "$work/run" >"$work/storage.conf"
export CONTAINERS_STORAGE_CONF=$work/storage.conf BUILDAH_ISOLATION=chroot ENGINE=buildah
save() { buildah push --quiet "localhost/$1" "docker-archive:$work/${1//:/-}.tar:localhost/$1"; }

go build -ldflags '-s -w' -o "$work/pause/" ./e2e/pods/pause
printf 'FROM scratch\nCOPY pause /\nUSER 65535\nENTRYPOINT ["/pause"]\n' >"$work/pause/Containerfile"
buildah build --quiet --tag localhost/pause:v1 "$work/pause"
save pause:v1
for version in v1 v2; do
  VERSION=$version hack/release.sh image "localhost/machine-handover:$version" "$(go env GOARCH)" >/dev/null
  save "machine-handover:$version"
done
go test -c -o "$work/" ./e2e/pods
unshare --net --pid --mount --uts --ipc --fork --kill-child --mount-proc "$0" isolated
