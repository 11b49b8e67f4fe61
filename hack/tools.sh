#!/usr/bin/env bash
# Fetches and builds the pinned programs that the sandbox and the linter need, and links them into .tools/.
# They live in the user's cache, keyed by version, so a fresh clone does not build them again.
#
# The arguments are the OpenShift releases whose CAPI and CAPA managers to build. Every release's CRDs are fetched.
# The argument velero builds only that.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/machine-handover
packages=(kubernetes-server=1.34.3 openshift-cli=4.20.2 moto=5.1.22 golangci-lint=2.12.2)
releases=(4.21 4.22 5.0)
capi=sigs.k8s.io/cluster-api capa=sigs.k8s.io/cluster-api-provider-aws/v2 mao=github.com/openshift/machine-api-operator

# describe RELEASE sets the tool modules that pin its managers, and the version of the module with Machine API's CRDs.
# That one cannot join a tool module: it asks for newer Kubernetes libraries than the managers build with.
describe() {
  case $1 in
    4.21) capi_in=openshift-4.21 capa_in=openshift-4.21 api=@v0.0.0-20251111193948-50e2ece149d7 ;;
    4.22) capi_in=openshift-4.22 capa_in=openshift-4.21 api=@v0.0.0-20260318185450-1f2fa3f09f4e ;;
    5.0) capi_in=openshift-5.0 capa_in=openshift-5.0 api= ;; # The version that we compile against.
    *)
      echo "The sandbox has no OpenShift \"$1\". Choose RELEASE from: ${releases[*]}" >&2
      exit 2
      ;;
  esac
}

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
  for program in kube-apiserver kube-controller-manager kube-scheduler kubelet oc moto_server golangci-lint; do
    ln -sfn "$prefix/bin/$program" "$root/.tools/$program"
  done
}

# fetch_source LINK MODULE_DIR MODULE
fetch_source() {
  local dir
  go -C "$2" mod download "$3"
  dir=$(go -C "$2" list -m -f '{{.Dir}}' "$3")
  ln -sfn "$dir" "$root/.tools/$1"
}

# build LINK TOOL_MODULE PACKAGE DURATION
build() {
  local name=${1##*/} module=$root/hack/tools/$2 package=$3 duration=$4 binary
  binary=$cache/$name-$(digest <"$module/go.mod")
  if [[ ! -x $binary ]]; then
    echo "Building $1 from $package (once, $duration on two cores)."
    CGO_ENABLED=0 go -C "$module" build -gcflags=all=-dwarf=false -ldflags='-s -w' -o "$binary.$$" "$package"
    mv "$binary.$$" "$binary"
  fi
  ln -sfn "$binary" "$root/.tools/$1"
}

if [[ $* == velero ]]; then
  fetch_source velero-source "$root/hack/tools/velero" github.com/vmware-tanzu/velero
  build velero velero github.com/vmware-tanzu/velero/cmd/velero "about 6 minutes"
  build velero-plugin-for-aws velero github.com/vmware-tanzu/velero-plugin-for-aws/velero-plugin-for-aws "about a minute"
  exit
fi

for release; do describe "$release"; done
mkdir -p "$cache" "${releases[@]/#/$root/.tools/openshift-}"
fetch_packages
build etcd etcd go.etcd.io/etcd/server/v3 "about a minute"
for release in "${releases[@]}"; do
  describe "$release"
  fetch_source "openshift-$release/api" "$root" "github.com/openshift/api$api"
  fetch_source "openshift-$release/capi" "$root/hack/tools/$capi_in" $capi
  fetch_source "openshift-$release/capa" "$root/hack/tools/$capa_in" $capa
done
for release; do
  describe "$release"
  build "openshift-$release/capi-manager" "$capi_in" $capi "about 3 minutes"
  build "openshift-$release/capa-manager" "$capa_in" $capa "about 5 minutes"
done
fetch_source machine-api "$root/hack/tools/machine-api-operator" $mao
fetch_source machine-api-types "$root/hack/tools/machine-api-operator" github.com/openshift/api
build machineset machine-api-operator $mao/cmd/machineset "about 3 minutes"
build machine-api-operator machine-api-operator $mao/cmd/machine-api-operator "about a minute"
build machine-healthcheck machine-api-operator $mao/cmd/machine-healthcheck "a few seconds"
