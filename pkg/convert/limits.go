package convert

import (
	"fmt"

	"github.com/machine-handover/machine-handover/pkg/release"
)

// fit cuts a result down to what the cluster can store. It comes last, so that all else, DataAnnotation included, is the
// same on every release and an upgrade changes none of it.
func (s *scope) fit(form *capiForm, annotations map[string]string) {
	if len(form.Spec.Taints) > 0 && s.tooNew(s.block, release.Taints, s.path("spec.taints")) {
		form.Spec.Taints = nil
	}
	s.platform.fit(s, form.Infra, annotations)
}

// tooNew reports a setting if the cluster lacks its feature, and says whether it does.
func (s *scope) tooNew(report func(code Code, path, message, wayOut string), feature release.Feature, path string) bool {
	if !s.limits.Lacks(feature) {
		return false
	}
	report(CodeNeedsNewerRelease, path, fmt.Sprintf("Cluster API cannot hold %s before OpenShift %s", feature, feature.Since()),
		fmt.Sprintf("leave this object to Machine API until the cluster runs %s", feature.Since()))
	return true
}

// maxAddresses is how many the status of Cluster API's Machine has room for.
func (c *Converter) maxAddresses() int {
	if c.limits.Lacks(release.ManyAddresses) {
		return 32
	}
	return 256
}
