#!/usr/bin/env bash
# Runs oc handover install or uninstall, for scripts that were written against these arguments. See docs/install.md.
set -euo pipefail

usage() {
  cat <<'USAGE'
Usage: takeover.sh take|give-back [--dry-run] [--even-if-busy] [--timeout SECONDS]

  take       oc handover install --yes, with the Deployments that "oc apply -k" has made.
  give-back  oc handover uninstall --yes.

  --dry-run       Print each change and have the API server check it, but store nothing.
  --even-if-busy  Go ahead although something is Provisioning, Deleting or Migrating.
  --timeout       How long to wait for pods, at each step (default 300).

It acts on the current context, as a cluster administrator. It runs this checkout's plugin, else the one on the PATH, else builds it.
USAGE
}

fail() {
  echo "takeover.sh: $1" >&2
  exit 2
}

command="" timeout=300 flags=(--yes)
while (($#)); do
  case $1 in
    take | give-back)
      [[ -z $command ]] || fail "give one command, not both $command and $1"
      command=$1
      ;;
    --dry-run | --even-if-busy) flags+=("$1") ;;
    --timeout=*) timeout=${1#*=} ;;
    --timeout) timeout=${2:-} && (($# > 1)) && shift ;;
    -h | --help) usage && exit ;;
    *) fail "unknown argument \"$1\": see --help" ;;
  esac
  shift
done
[[ -n $command ]] || { usage >&2 && exit 2; }
[[ $timeout =~ ^(0|[1-9][0-9]*)$ ]] || fail "--timeout takes whole seconds, such as 300, not \"$timeout\""

root=$(cd "$(dirname "$0")/.." && pwd)
plugin=$root/bin/kubectl-handover
if [[ ! -x $plugin ]]; then
  if command -v kubectl-handover >/dev/null; then
    plugin=kubectl-handover
  else
    go -C "$root" build -o bin/ ./cmd/kubectl-handover || fail "kubectl-handover is not on the PATH, and cannot be built: install it"
  fi
fi

verb=install
[[ $command == take ]] || verb=uninstall
# The added nanosecond keeps 0 from meaning "for ever", as it does to the plugin.
exec "$plugin" $verb "${flags[@]}" --timeout "${timeout}s1ns"
