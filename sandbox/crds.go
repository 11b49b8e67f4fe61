package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// find returns the manifests that match, in the sources of the release's modules: api, capi and capa.
func (s *Sandbox) find(pattern string) ([]string, error) {
	paths, err := filepath.Glob(s.releaseFile(pattern))
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("there is no %s: run make tools", s.releaseFile(pattern))
	}
	return paths, err
}

func (s *Sandbox) installCRDs(ctx context.Context) error {
	featureSet, profile := "TechPreviewNoUpgrade", ""
	if s.options.WithoutFeatureGate {
		featureSet = "Default"
	} else if s.since("5.0") {
		profile = "SelfManagedHA-"
	}
	all := []string{
		"api/machine/v1beta1/zz_generated.crd-manifests/*-" + featureSet + ".crd.yaml",
		"api/machine/v1beta1/zz_generated.crd-manifests/*_machinehealthchecks.crd.yaml",
		"api/config/v1/zz_generated.crd-manifests/*_infrastructures-" + profile + featureSet + ".crd.yaml",
		"api/config/v1/zz_generated.crd-manifests/*_clusterversions-" + featureSet + ".crd.yaml",
	}
	if !s.options.APIServerOnly {
		for _, kind := range []string{"featuregates", "proxies", "clusteroperators"} { // For Machine API's own programs.
			all = append(all, "api/config/v1/zz_generated.crd-manifests/*_"+kind+".crd.yaml")
		}
		all = append(all, "api/config/v1/zz_generated.crd-manifests/*_dnses"+lo.Ternary(s.since("5.0"), "-Default", "")+".crd.yaml")
	}
	if !s.options.WithoutCAPI {
		all = append(all, "capi/config/crd/bases/*.yaml", "capa/config/crd/bases/*_awscluster*.yaml", "capa/config/crd/bases/*_awsmachine*.yaml")
	}
	group, _ := errgroup.WithContext(ctx)
	for _, pattern := range all {
		group.Go(func() error { return s.installCRDsFrom(pattern) })
	}
	return group.Wait()
}

func (s *Sandbox) installCRDsFrom(pattern string) error {
	paths, err := s.find(pattern)
	if err != nil {
		return err
	}
	read := envtest.CRDInstallOptions{Paths: paths}
	if err := envtest.ReadCRDFiles(&read); err != nil {
		return err
	}
	for _, crd := range read.CRDs {
		if s.Release == TooOld && crd.Spec.Group == clusterv1.GroupVersion.Group {
			for i, v := range crd.Spec.Versions {
				crd.Spec.Versions[i].Storage = v.Name == "v1beta1"
			}
		}
		// With one version, no conversion webhook is needed.
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		if crd.Spec.Group == awsv1.GroupVersion.Group {
			crd.Labels = map[string]string{"cluster.x-k8s.io/v1beta1": awsv1.GroupVersion.Version} // The contract that CAPA's kustomization declares.
		}
	}
	_, err = envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{CRDs: read.CRDs, MaxTime: startTimeout})
	return err
}
