#!/usr/bin/env bash
# Runs promtool's unit tests on the alerts.
set -euo pipefail
cd "$(dirname "$0")/../deploy/monitoring"

command -v promtool >/dev/null || {
  echo "promtool is not on the PATH. It comes with Prometheus; Debian's package is prometheus." >&2
  exit 1
}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# A PrometheusRule's spec is a rule file.
sed '1,/^spec:/d' alerts.yaml >"$stage/rules.yaml"
cp alerts_test.yaml "$stage"
promtool check rules "$stage/rules.yaml"
promtool test rules "$stage/alerts_test.yaml"
