// Package releases has the specs that span OpenShift's releases. All but the upgrade need only each release's CRDs.
package releases

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/e2e/sandbox"
)

var withManagers = flag.Bool("managers", false, "Also run the specs that need every release's managers, as make test-releases does.")

func TestReleases(t *testing.T) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "releases")
}

func start(ctx context.Context, options sandbox.Options) *sandbox.Sandbox {
	GinkgoHelper()
	sb, err := sandbox.Start(ctx, options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(sb.Stop)
	return sb
}
