package process

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestMapperRemembersOnlyWhatItFound(t *testing.T) {
	g := NewWithT(t)
	kind := schema.GroupKind{Group: "cluster.x-k8s.io", Kind: "Machine"}
	served := meta.NewDefaultRESTMapper(nil)
	mapper := &rememberingMapper{RESTMapper: served}

	_, err := mapper.RESTMapping(kind, "v1beta2")
	g.Expect(err).To(MatchError(meta.IsNoMatchError, "IsNoMatchError"))

	served.Add(kind.WithVersion("v1beta2"), meta.RESTScopeNamespace)
	first, err := mapper.RESTMapping(kind, "v1beta2")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(mapper.RESTMapping(kind, "v1beta2")).To(BeIdenticalTo(first))

	_, err = mapper.RESTMapping(kind, "v1beta1")
	g.Expect(err).To(MatchError(meta.IsNoMatchError, "IsNoMatchError"))
}
