#!/usr/bin/env bash
# Builds the three controllers as they were at a commit of this repository, into a directory that is named
# after it. They are built once.
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$1 into=$PWD/$2

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "This checkout lacks the commit $commit. In a shallow clone, run: git fetch --unshallow" >&2
  exit 2
fi
[[ ! -e $into/complete ]] || exit 0
rm -rf "$into"
mkdir -p "$into/source"
git archive "$commit" | tar -x -C "$into/source"
go -C "$into/source" build -buildvcs=false -ldflags '-s -w' -o "$into/" ./cmd/sync ./cmd/migrate ./cmd/mapi-machine
rm -rf "$into/source"
touch "$into/complete"
