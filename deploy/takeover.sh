#!/usr/bin/env bash
# Stops OpenShift's own machine controllers so that ours can act, or brings them back. See docs/install.md.
# shellcheck disable=SC2016 # The dollar signs in single quotes are jq's.
set -euo pipefail

usage() {
  cat <<'USAGE'
Usage: takeover.sh take|give-back [--dry-run] [--even-if-busy] [--timeout SECONDS]

  take       Stop the stock controllers and their operators. Run "oc apply -k" first.
  give-back  Stop machine-handover, and restore all that "take" changed.

  --dry-run       Print each change and have the API server check it, but store nothing.
  --even-if-busy  Go ahead although something is Provisioning, Deleting or Migrating.
  --timeout       How long to wait for pods to end, at each step (default 300).

Either command can be run again after a failure, and "give-back" also undoes half a "take".
It needs oc and jq, and acts on oc's current context as a cluster administrator.
USAGE
}

readonly mapi=openshift-machine-api capi=openshift-cluster-api operator=openshift-cluster-api-operator
readonly ours=app.kubernetes.io/part-of=machine-handover holder=machine-handover
readonly saved=machine-handover.io/before-takeover marker=machine-handover.io/mirror
readonly bindings=validatingadmissionpolicybindings
# Each comes before the one that it would start again.
readonly operators=("$mapi/machine-api-operator" "$operator/capi-operator" "$operator/capi-installer")
readonly leases=("$mapi"/cluster-api-provider-{aws,machineset,nodelink}-leader "$capi/machine-api-migration-leader")
readonly replaced='["machine-controller", "kube-rbac-proxy-machine-mtrc", "nodelink-controller", "machine-api-migration"]'
# machineset-controller serves Machine API's webhooks, so it must run. It cannot lead in a namespace that does not exist.
readonly parked=--leader-elect-resource-namespace=machine-handover-parked
readonly overrides='[
  {"group": "apps", "kind": "Deployment", "namespace": "'$mapi'", "name": "machine-api-operator", "unmanaged": true},
  {"group": "apps", "kind": "Deployment", "namespace": "'$operator'", "name": "capi-operator", "unmanaged": true}]'

dry_run=none timeout=300

fail() {
  echo "takeover.sh: $1" >&2
  exit "${2:-1}"
}

query() {
  jq --arg saved "$saved" --arg marker "$marker" --arg parked "$parked" --arg holder "$holder" \
    --argjson replaced "$replaced" --argjson overrides "$overrides" "$@"
}

# on NAMESPACE/NAME VERB RESOURCE [FLAG...] runs oc on one object. A cluster-wide one has nothing before the slash.
on() { oc "$2" "$3" "${1#*/}" --namespace="${1%/*}" "${@:4}"; }

# edit RESOURCE NAMESPACE/NAME WHAT FILTER stores what the jq filter makes of an object, if there is one and that differs.
edit() {
  local before after patch attempt error
  for attempt in 1 2 3 4 5; do
    before=$(on "$2" get "$1" --ignore-not-found -o json | jq -S .)
    after=$(query -S "$4" <<<"$before")
    [[ $after != "$before" ]] || return 0
    ((attempt > 1)) || echo "$1 ${2#/}: $3"
    # Not "oc replace", which rewrites the last applied configuration. The resourceVersion is a precondition.
    patch=$(jq -c '{spec, "metadata/annotations": (.metadata.annotations // {}), "metadata/resourceVersion": .metadata.resourceVersion}
      | to_entries | map({op: "add", path: "/\(.key)", value})' <<<"$after")
    if error=$(on "$2" patch "$1" --dry-run=$dry_run --type=json --patch="$patch" 2>&1); then return 0; fi
    [[ $error == *Conflict* ]] || break
  done
  fail "$error"
}

# change RESOURCE NAMESPACE/NAME WHAT PATH FILTER filters one field, and keeps its first value on the object itself.
change() {
  edit "$1" "$2" "$3" '
    .metadata.annotations[$saved] //= ({version: 1, path: path('"$4"'), value: '"$4"'} | tojson) | '"$4 |= ($5)"
}

restore() {
  edit "$1" "$2" restore '
    if .metadata.annotations[$saved] | not then . else
      (.metadata.annotations[$saved] | fromjson) as $was
      | if $was.version != 1 then error("\(.metadata.name) was taken over by a newer release: use its takeover.sh") else . end
      | if $was.value == null then delpaths([$was.path]) else setpath($was.path; $was.value) end
      | del(.metadata.annotations[$saved])
    end'
}

# await_pods NAMESPACE SELECTOR [CONDITION] returns once no such pod is left that could still run.
await_pods() {
  [[ $dry_run == none ]] || return 0
  local left shown="" deadline=$((SECONDS + timeout))
  while :; do
    left=$(oc get pods --namespace="$1" --selector="$2" -o json | query -r '
      [.items[] | select(.status.phase | IN("Succeeded", "Failed") | not) | select('"${3:-true}"') | .metadata.name] | join(", ")')
    [[ -n $left ]] || return 0
    ((SECONDS < deadline)) || fail "these pods in $1 have not ended after ${timeout}s: $left. Run this again once they have"
    [[ $left == "$shown" ]] || echo "waiting for these pods in $1 to end: $left"
    shown=$left
    sleep 1
  done
}

await_deployment() {
  local selector
  selector=$(on "$1" get deployment -o json | jq -r '.spec.selector.matchLabels | to_entries | map("\(.key)=\(.value)") | join(",")')
  await_pods "${1%/*}" "$selector" "${2:-}"
}

# The two sets of controllers record unfinished work differently, so neither should inherit any.
require_rest() {
  local busy
  busy=$(oc get machines.machine.openshift.io,machinesets.machine.openshift.io --namespace=$mapi -o json | jq -r '.items[]
    | (.status.authoritativeAPI, .status.phase | select(IN("Migrating", "Provisioning", "Deleting"))) as $state
    | "  \(.kind) \(.metadata.name) is \($state)"')
  [[ -z $busy ]] || fail "nothing was changed, because work is under way. Wait for it to end, or pass --even-if-busy:"$'\n'"$busy"
}

require_deployments() {
  local deployment found
  for deployment in "${@:2}"; do
    found=$(on "$deployment" get deployment --ignore-not-found -o name)
    [[ -n $found ]] || fail "nothing was changed, because the Deployment $deployment is missing: $1"
  done
}

# The stock policies that would block sync and migrate are those that name stock's account, to exempt it.
suspend_stock_policies() {
  local policies names name
  policies=$(oc get validatingadmissionpolicies -o json | jq -c '[.items[]
    | select(.spec | tojson | contains("system:serviceaccount:'$capi':capi-controllers"))
    | select(any(.spec.matchConstraints.resourceRules[].resources[]; IN("machines", "machinesets"))) | .metadata.name]')
  names=$(oc get $bindings -o json | jq -r --argjson policies "$policies" '.items[] | select(.spec.policyName | IN($policies[])) | .metadata.name')
  for name in $names; do
    change $bindings "/$name" "unbind from its policy" .spec.policyName '"suspended." + .'
  done
}

copy_proxy_settings() {
  local proxy
  proxy=$(on $mapi/machine-api-controllers get deployment -o json | jq -c '
    [.spec.template.spec.containers[] | select(.name == "machine-controller") | .env[]? | select(.name | endswith("_PROXY"))]')
  edit deployment $mapi/machine-handover-mapi-machine "use the proxy that stock uses" \
    ".spec.template.spec.containers[0].env |= . + ($proxy - .)"
}

# free_leases CONDITION spares the next holder a wait of over two minutes. The last one must be known to be gone.
free_leases() {
  local lease
  for lease in "${leases[@]}"; do
    edit lease "$lease" release 'if .spec.holderIdentity | '"$1"' then .spec.holderIdentity = "" else . end'
  done
}

take() {
  local deployment controllers=("$mapi/machine-api-controllers" "$capi/capi-controllers")
  require_deployments 'run "oc apply -k" first' $mapi/machine-handover-{sync,migrate,mapi-machine}
  require_deployments "this script knows only releases that have it" "${operators[@]}" "${controllers[@]}"
  $even_if_busy || require_rest

  copy_proxy_settings
  change clusterversion /version "leave the two operators unmanaged, which blocks upgrades" .spec.overrides '
    (. // []) | map(select({group, kind, namespace, name, unmanaged: true} | IN($overrides[]) | not)) + $overrides'
  for deployment in "${operators[@]}"; do
    change deployment "$deployment" "scale to 0" .spec.replicas 0
    await_deployment "$deployment"
  done
  suspend_stock_policies
  for deployment in "${controllers[@]}"; do
    change deployment "$deployment" "stop the controllers that we replace" .spec.template.spec.containers '
      map(select(.name | IN($replaced[]) | not) | if .name == "machineset-controller" then .args |= (. // []) - [$parked] + [$parked] else . end)'
  done
  for deployment in "${controllers[@]}"; do
    await_deployment "$deployment" '
      any(.spec.containers[]; (.name | IN($replaced[])) or .name == "machineset-controller" and (any(.args[]?; . == $parked) | not))'
  done
  free_leases '. != null and . != $holder'
}

# Stock does not keep markers up to date, so they would mislead us after another takeover.
remove_markers() {
  local marked error deadline=$((SECONDS + 10))
  marked=$(oc get "$2" --namespace="$1" -o json | query -r '
    .items[] | select(.metadata.annotations[$marker]) | "\(.kind).\(.apiVersion | split("/")[0])/\(.metadata.name)"')
  [[ -n $marked ]] || return 0
  echo "$1: remove the marker from each mirror ($(grep -c . <<<"$marked"))"
  # Our policies deny this: throughout a dry run, and otherwise for a moment after they are unbound.
  [[ $dry_run == none ]] || return 0
  until error=$(xargs sh -c 'oc annotate --namespace="$0" "$@" '"$marker-" "$1" <<<"$marked" 2>&1 >/dev/null); do
    ((SECONDS < deadline)) || fail "$error"
    sleep 1
  done
}

give_back() {
  local deployment names name
  $even_if_busy || require_rest

  oc delete deployments --namespace=$mapi --selector=$ours --dry-run=$dry_run
  await_pods $mapi $ours
  oc delete $bindings --selector=$ours --dry-run=$dry_run
  remove_markers $mapi machines.machine.openshift.io,machinesets.machine.openshift.io
  remove_markers $capi machines.cluster.x-k8s.io,machinesets.cluster.x-k8s.io,awsmachines.infrastructure.cluster.x-k8s.io
  free_leases '. == $holder'

  names=$(oc get $bindings -o json | query -r '.items[] | select(.metadata.annotations[$saved]) | .metadata.name')
  for name in $names; do restore $bindings "/$name"; done
  for deployment in $mapi/machine-api-controllers $capi/capi-controllers "${operators[@]}"; do
    restore deployment "$deployment"
  done
  # Overrides that others added in the meantime stay.
  edit clusterversion /version "manage the two operators again" '
    if .metadata.annotations[$saved] | not then . else
      ((.metadata.annotations[$saved] | fromjson).value // []) as $was
      | .spec.overrides |= (. // []) - $overrides + ($was | map(select(.unmanaged = true | IN($overrides[]))))
      | del(.metadata.annotations[$saved], (.spec.overrides | select(. == [])))
    end'
}

command="" even_if_busy=false
while (($#)); do
  case $1 in
    take | give-back)
      [[ -z $command ]] || fail "give one command, not both $command and $1" 2
      command=$1
      ;;
    --dry-run) dry_run=server ;;
    --even-if-busy) even_if_busy=true ;;
    --timeout=*) timeout=${1#*=} ;;
    --timeout) timeout=${2:-} && (($# > 1)) && shift ;;
    -h | --help) usage && exit ;;
    *) fail "unknown argument \"$1\": see --help" 2 ;;
  esac
  shift
done
[[ -n $command ]] || { usage >&2 && exit 2; }
[[ $timeout =~ ^(0|[1-9][0-9]*)$ ]] || fail "--timeout takes whole seconds, such as 300, not \"$timeout\"" 2
for program in oc jq; do
  command -v $program >/dev/null || fail "$program is not on the PATH: install it" 2
done
server=$(oc config view --minify -o 'jsonpath={.clusters[0].cluster.server}')
echo "Cluster: $server"

"${command/-/_}"

if [[ $dry_run != none ]]; then
  echo "This was a dry run: nothing was changed."
elif [[ $command == take ]]; then
  echo "Stock is stopped. Our pods turn ready as they take its Leases: oc get pods -n $mapi -l $ours"
else
  echo 'Stock is back. "oc delete --ignore-not-found -k" removes the rest of machine-handover.'
fi
