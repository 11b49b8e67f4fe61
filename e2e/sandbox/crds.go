package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const (
	openshiftModule = "github.com/openshift/api"
	capiModule      = "sigs.k8s.io/cluster-api"
	capaModule      = "sigs.k8s.io/cluster-api-provider-aws/v2"
)

// moduleFiles names manifests inside a module that go.mod requires, so that they match the types we compile against.
type moduleFiles struct{ module, pattern string }

func (s *Sandbox) find(ctx context.Context, files moduleFiles) ([]string, error) {
	dir, err := exec.CommandContext(ctx, "go", "-C", s.Root, "list", "-m", "-f", "{{.Dir}}", files.module).Output()
	if err != nil {
		return nil, fmt.Errorf("locating the module %s: %w", files.module, err)
	}
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), files.pattern))
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("the module %s has no %s: run go mod download", files.module, files.pattern)
	}
	return paths, err
}

func (s *Sandbox) installCRDs(ctx context.Context) error {
	machineAPI, infrastructure := "TechPreviewNoUpgrade", "SelfManagedHA-TechPreviewNoUpgrade"
	if s.options.WithoutFeatureGate {
		machineAPI, infrastructure = "Default", "Default"
	}
	all := []moduleFiles{
		{openshiftModule, "machine/v1beta1/zz_generated.crd-manifests/*-" + machineAPI + ".crd.yaml"},
		{openshiftModule, "config/v1/zz_generated.crd-manifests/*_infrastructures-" + infrastructure + ".crd.yaml"},
	}
	if !s.options.WithoutCAPI {
		all = append(all,
			moduleFiles{capiModule, "config/crd/bases/*.yaml"},
			moduleFiles{capaModule, "config/crd/bases/*_awscluster*.yaml"},
			moduleFiles{capaModule, "config/crd/bases/*_awsmachine*.yaml"})
	}
	var group errgroup.Group
	for _, files := range all {
		group.Go(func() error { return s.installCRDsFrom(ctx, files) })
	}
	return group.Wait()
}

func (s *Sandbox) installCRDsFrom(ctx context.Context, files moduleFiles) error {
	paths, err := s.find(ctx, files)
	if err != nil {
		return err
	}
	read := envtest.CRDInstallOptions{Paths: paths}
	if err := envtest.ReadCRDFiles(&read); err != nil {
		return err
	}
	for _, crd := range read.CRDs {
		// With one version, no conversion webhook is needed.
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		if crd.Spec.Group == awsv1.GroupVersion.Group {
			crd.Labels = map[string]string{"cluster.x-k8s.io/v1beta1": awsv1.GroupVersion.Version} // The contract that CAPA's kustomization declares.
		}
	}
	_, err = envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{CRDs: read.CRDs, MaxTime: startTimeout})
	return err
}
