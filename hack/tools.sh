#!/usr/bin/env bash
# Fetches and builds the pinned programs that the sandbox and the linter need, and links them into .tools/.
# They live in the user's cache, keyed by version, so a fresh clone does not build them again.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/machine-handover
packages=(kubernetes-server=1.34.3 openshift-cli=4.20.2 moto=5.1.22 golangci-lint=2.12.2)

mkdir -p "$cache" "$root/.tools"

digest() { cksum | cut -d' ' -f1; }

fetch_packages() {
  local prefix installer
  prefix=$cache/conda-$(echo "${packages[@]}" | digest)
  if [[ ! -e $prefix/.complete ]]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "Install micromamba (https://mamba.readthedocs.io), mamba or conda, then run this again." >&2
      exit 1
    }
    echo "Fetching ${packages[*]} from conda-forge (once, about a minute)."
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}" >/dev/null
    touch "$prefix/.complete"
  fi
  for program in kube-apiserver kube-controller-manager oc moto_server golangci-lint; do
    ln -sfn "$prefix/bin/$program" "$root/.tools/$program"
  done
}

# build NAME MODULE_DIR PACKAGE DURATION
build() {
  local name=$1 module=$root/hack/tools/$2 package=$3 duration=$4 binary
  binary=$cache/$name-$(digest <"$module/go.mod")
  if [[ ! -x $binary ]]; then
    echo "Building $name from $package (once, $duration on two cores)."
    CGO_ENABLED=0 go -C "$module" build -gcflags=all=-dwarf=false -ldflags='-s -w' -o "$binary.$$" "$package"
    mv "$binary.$$" "$binary"
  fi
  ln -sfn "$binary" "$root/.tools/$name"
}

fetch_packages
build etcd etcd go.etcd.io/etcd/server/v3 "about a minute"
build capi-manager capi sigs.k8s.io/cluster-api "about 3 minutes"
build capa-manager capi sigs.k8s.io/cluster-api-provider-aws/v2 "about 5 minutes"
