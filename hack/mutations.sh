#!/usr/bin/env bash
# Takes out one safety rule at a time, and succeeds only if a suite then finds a promise broken.
# The sources stay as they are: patched copies are built through go build -overlay. Arguments pick mutations by name.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

work=$PWD/.sandbox/mutations
names=(live-read precondition acknowledgement census record hold name cause order)

# describe NAME sets the files to patch and how, or the policy to unbind; the specs to run, and what the checker must say.
describe() {
  suite=faults files=() policy=
  case $1 in
    live-read)
      files=(internal/core/driver/driver.go)
      edit='s/d\.Live, mapi\.Other(step\.Side)/d.Client, mapi.Other(step.Side)/'
      focus='watches of Machine API lag'
      verdict='promise 2 is broken: .* had to be kept, and was undone'
      ;;
    precondition)
      files=(internal/api/mapi/patch.go)
      edit='s/, client\.MergeFromWithOptimisticLock{}//'
      focus='of migrate .* held until a successor'
      verdict='promise 1 is broken: both sides'
      ;;
    acknowledgement)
      files=(internal/core/handover/migrating.go)
      edit='s/!safety\.PauseAcknowledged(part) || unvouched/false \&\& unvouched/'
      focus='of mapi-machine .* crashes first'
      verdict='promise 1 is broken: both sides'
      ;;
    census)
      files=(internal/core/handover/members.go)
      edit='s/worst(found, census(set, target))/found/'
      suite=instances focus='Cluster API would adopt a Machine that only it has'
      verdict='Terminated: 1'
      ;;
    record)
      files=(internal/api/membership/record.go)
      edit='s/^\tkeys\.SetAnnotation(obj, keys\.RecordAnnotation.*//'
      suite=accidents focus='set under MachineAPI with a member under each side, sets first'
      verdict='after the restore of Machine API.s sets'
      ;;
    hold)
      policy=restored suite=accidents focus='replaced since does not displace'
      verdict='Surplus'
      ;;
    name)
      policy=set-name-in-use suite=accidents focus='old manifest of a retired set'
      verdict='Expected an error, got nil'
      ;;
    cause)
      files=(internal/controllers/sync/mirror/deletion.go)
      edit='s/case p\.TearingDown || /case false \&\& /'
      suite=incomplete focus='namespace is being deleted'
      verdict='Terminated: 1'
      ;;
    order)
      files=(internal/core/plan/carry.go)
      edit='s/return before$/return before \&\& false/'
      suite=accidents focus='comes before the request is undone'
      verdict='spec.replicas was 0'
      ;;
    *)
      echo "There is no mutation $1. Choose from: ${names[*]}" >&2
      exit 2
      ;;
  esac
}

build() {
  local dir=$1 file copy entries=()
  mkdir -p "$dir"
  for file in "${files[@]}"; do
    copy=$dir/${file//\//_}.txt
    sed "$edit" "$file" >"$copy"
    if cmp -s "$file" "$copy"; then
      echo "$edit no longer changes $file: update $0" >&2
      exit 1
    fi
    entries+=("\"$PWD/$file\": \"$copy\"")
  done
  (IFS=, && echo "{\"Replace\": {${entries[*]}}}") >"$dir/overlay.json"
  go build -overlay "$dir/overlay.json" -ldflags '-s -w' -o "$dir/" ./cmd/sync ./cmd/migrate ./cmd/mapi-machine
}

(($# > 0)) || set -- "${names[@]}"
for name; do
  describe "$name"
  build "$work/$name"
done
go test -c -o "$work/" ./e2e/faults ./e2e/instances ./e2e/accidents ./e2e/incomplete

status=0
for name; do
  describe "$name"
  dir=$work/$name
  case $suite in
    faults) arguments=(-logs "mutations/$name/logs" -patience 30s -ginkgo.focus "$focus") ;;
    *) arguments=(-unbind "$policy" -patience 30s -ginkgo.focus "$focus") ;;
  esac
  if ! "$work/$suite.test" -controllers "$dir" -ginkgo.no-color "${arguments[@]}" >"$dir/output.txt" 2>&1 &&
    finding=$(grep -m 1 -o "$verdict.*" "$dir/output.txt"); then
    echo "Without the $name, $finding"
  else
    echo "Without the $name, the suite did not say \"$verdict\": see $dir/output.txt" >&2
    status=1
  fi
done
exit $status
