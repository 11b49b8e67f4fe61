#!/usr/bin/env bash
# Installs the plugin as a user would, from outside the checkout. HEAD is served from a module proxy on disk, and the
# dependencies from the module cache, so nothing is fetched.
set -euo pipefail

cd "$(dirname "$0")/.."
module=$(go list -m)
version=v0.0.0-install.$$
modules=$(go env GOMODCACHE)
work=$(mktemp -d)

clean_up() {
  chmod -R u+w "$modules/$module@$version" 2>/dev/null || true
  rm -rf "$work" "${modules:?}/$module@$version" "$modules/cache/download/$module/@v/$version".*
  if [[ -f $modules/cache/download/$module/@v/list ]]; then
    sed -i.bak "/^$version\$/d" "$modules/cache/download/$module/@v/list" && rm "$modules/cache/download/$module/@v/list.bak"
  fi
}
trap clean_up EXIT

served=$work/proxy/$module/@v
mkdir -p "$served"
echo "$version" >"$served/list"
echo "{\"Version\": \"$version\"}" >"$served/$version.info"
git show HEAD:go.mod >"$served/$version.mod"
# A module's archive leaves out the modules nested in it.
git archive --format=zip --prefix="$module@$version/" --output="$served/$version.zip" HEAD -- . ':!hack/tools/'

cd "$work"
GOPROXY="file://$work/proxy,file://$modules/cache/download" GOSUMDB=off GOBIN=$work/bin \
  go install "$module/cmd/kubectl-handover@$version"

reported=$(bin/kubectl-handover --version)
echo "$reported"
[[ $reported == "kubectl-handover $version" ]]
