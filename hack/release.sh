#!/usr/bin/env bash
# Builds what is released. The Makefile's targets image and dist call it.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022 # The image's user owns none of its files.

: "${VERSION:?is not set: use make}"
controllers=(sync migrate mapi-machine)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

# build OS ARCH DIRECTORY PACKAGE...
build() {
  CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -o "$3/" \
    -ldflags "-s -w -X $(go list -m)/internal/version.Version=$VERSION" "${@:4}"
}

# A client without its engine is passed over.
engine() {
  local candidate
  for candidate in ${ENGINE:-podman docker buildah}; do
    if "$candidate" info >/dev/null 2>&1; then
      echo "$candidate"
      return
    fi
  done
  fail "None of these is installed and working: ${ENGINE:-podman docker buildah}. Their \"info\" command says why."
}

ca_bundle() {
  local candidates=(/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem) file
  [[ -z ${CA_BUNDLE:-} ]] || candidates=("$CA_BUNDLE")
  for file in "${candidates[@]}"; do
    if grep -qs 'BEGIN CERTIFICATE' "$file"; then
      echo "$file"
      return
    fi
  done
  fail "No certificates in ${candidates[*]}. Set CA_BUNDLE to a PEM file of the roots that the image should trust."
}

image() {
  local tool roots
  tool=$(engine)
  roots=$(ca_bundle)
  build linux "$2" "$stage" "${controllers[@]/#/./cmd/}"
  install -m 644 "$roots" "$stage/ca-certificates.crt"
  install -m 644 LICENSE Containerfile "$stage"
  "$tool" build --platform "linux/$2" --build-arg "VERSION=$VERSION" --file "$stage/Containerfile" --tag "$1" "$stage"
}

dist() {
  local platform name files out=$PWD/dist sum=(sha256sum)
  command -v sha256sum >/dev/null || sum=(shasum -a 256)
  for platform in "$@"; do
    go tool dist list | grep -Fx "$platform" >/dev/null || fail "Unknown platform \"$platform\": see go tool dist list."
    [[ $platform != windows/* ]] || command -v zip >/dev/null || fail "The archive for $platform needs zip: install it."
  done
  rm -rf "$out"
  mkdir "$out"
  for platform in "$@"; do
    name=kubectl-handover_${VERSION}_${platform/\//_}
    files=$stage/$name
    build "${platform%/*}" "${platform#*/}" "$files" ./cmd/kubectl-handover
    cp LICENSE "$files"
    if [[ $platform == windows/* ]]; then
      zip -qj "$out/$name.zip" "$files"/*
    else
      tar -C "$files" -czf "$out/$name.tar.gz" kubectl-handover LICENSE
    fi
  done
  (cd "$out" && "${sum[@]}" kubectl-handover_* | tee checksums.txt)
}

"$@"
