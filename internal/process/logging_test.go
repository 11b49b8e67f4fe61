package process

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

func TestEachLoggerHasItsOwnFieldsAndItsParents(t *testing.T) {
	var out strings.Builder
	parent := newLogger(zap.Options{DestWriter: &out}).WithValues("a", 1).WithValues("b", 2)
	first, second := parent.WithValues("c", 3), parent.WithValues("d", 4)
	first.Info("first")
	second.V(1).Info("hidden")
	second.Info("second", "e", 5)
	parent.Info("parent")
	NewWithT(t).Expect(strings.Fields(out.String())).To(HaveExactElements(
		HaveSuffix(`"first","a":1,"b":2,"c":3}`), HaveSuffix(`"second","a":1,"b":2,"d":4,"e":5}`), HaveSuffix(`"parent","a":1,"b":2}`)))
}
