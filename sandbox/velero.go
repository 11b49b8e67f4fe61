package sandbox

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// VeleroNamespace is where Velero keeps its backups and restores.
const VeleroNamespace = "velero"

// StartVelero runs the real server and its AWS plugin, with moto as S3. hack/tools.sh velero builds them.
func (s *Sandbox) StartVelero(ctx context.Context) error {
	var crds []string
	for _, version := range []string{"v1", "v2alpha1"} {
		crds = append(crds, filepath.Join(s.Tool("velero-source"), "config", "crd", version, "bases"))
	}
	if _, err := envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{Paths: crds, MaxTime: startTimeout}); err != nil {
		return err
	}
	bucket, err := http.NewRequestWithContext(ctx, http.MethodPut, s.motoURL+"/backups", nil)
	if err != nil {
		return err
	}
	bucket.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+AdminAccessKey+"/20260101/"+Region+"/s3/aws4_request") // moto tells the service by it.
	response, err := http.DefaultClient.Do(bucket)
	if err != nil {
		return err
	}
	dir := filepath.Join(s.runDir(), "velero")
	plugins := filepath.Join(dir, "plugins")
	if err := errors.Join(response.Body.Close(), fillIn(filepath.Join(s.Root, "sandbox", "velero"), dir, strings.NewReplacer("$S3", s.motoURL)),
		os.Mkdir(plugins, 0o700), os.Symlink(s.Tool("velero-plugin-for-aws"), filepath.Join(plugins, "velero-plugin-for-aws")),
		s.apply(ctx, "-f", dir+"/storage.yaml")); err != nil {
		return err
	}
	return startStanding(ctx, s.add(&Process{
		Name: "velero", Path: s.Tool("velero"), Config: s.Config, Env: []string{"TMPDIR=" + os.TempDir(), "VELERO_SCRATCH_DIR=" + dir},
		Args:       []string{"server", "--namespace=" + VeleroNamespace, "--plugin-dir=" + plugins, "--profiler-address="},
		probeFlags: func(address string) []string { return []string{"--metrics-address=" + address} }, readyPath: "/metrics",
	}))
}
