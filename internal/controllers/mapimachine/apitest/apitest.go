// Package apitest starts an API server for the lifecycle's tests. It has OpenShift's CRDs and none of Cluster API's.
package apitest

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Start also adds OpenShift's types to client-go's scheme. The caller stops the Environment.
func Start() (*envtest.Environment, client.WithWatch, error) {
	root, rootErr := moduleDir("github.com/machine-handover/machine-handover")
	openshift, err := moduleDir("github.com/openshift/api")
	if err := errors.Join(rootErr, err, mapiv1.Install(scheme.Scheme), configv1.Install(scheme.Scheme), apiextensionsv1.AddToScheme(scheme.Scheme)); err != nil {
		return nil, nil, err
	}
	env := &envtest.Environment{BinaryAssetsDirectory: filepath.Join(root, ".tools"), UseExistingCluster: new(false)}
	for _, pattern := range []string{"machine/v1beta1/*/*_machine*-TechPreviewNoUpgrade*", "config/v1/*/*_infrastructures-SelfManagedHA-TechPreviewNoUpgrade*"} {
		crds, _ := filepath.Glob(filepath.Join(openshift, pattern)) // It fails on a bad pattern only.
		env.CRDDirectoryPaths = append(env.CRDDirectoryPaths, crds...)
	}
	config, err := env.Start()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot start an API server; make tools fetches one: %w", err)
	}
	c, err := client.NewWithWatch(config, client.Options{})
	if err != nil {
		return nil, nil, errors.Join(err, env.Stop())
	}
	return env, c, nil
}

func moduleDir(module string) (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	return strings.TrimSpace(string(out)), err
}
