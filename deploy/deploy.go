// Package deploy holds the manifests, so that the plugin installs the same ones as oc apply -k.
package deploy

import "embed"

// Files has the kustomization and all that it refers to.
//
//go:embed kustomization.yaml controllers policies monitoring
var Files embed.FS
