package hints

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
)

func TestHintsAreReadAsTheyWereWritten(t *testing.T) {
	g := NewWithT(t)
	filters := []mapiv1.Filter{{Name: "tag:Name", Values: []string{"a,b", "c = d; e"}}, {Name: "vpc-id", Values: []string{"vpc-1"}}}
	hints := Hints{accountKey: required, groupsKey(filters): "sg-1,sg-2"}

	g.Expect(hints.String()).To(Equal("v1\naccount\t=\trequired\ngroups\ttag:Name\ta,b\tc = d; e\t&\tvpc-id\tvpc-1\t=\tsg-1,sg-2"))
	g.Expect(parse(hints.String())).To(Equal(hints))
	g.Expect(filtersOf(groupsKey(filters))).To(Equal(filters))
}

func TestAFilterCannotForgeAHint(t *testing.T) {
	for _, values := range [][]string{{"a\naccount"}, {"a", "=", "sg-1"}, {"a", "="}, {"a\tb"}, {"a", "&", "b"}, nil} {
		NewWithT(t).Expect(groupsKey([]mapiv1.Filter{{Name: "tag:Name", Values: values}})).To(BeEmpty(), "%q", values)
	}
}

func TestAFailedLookUpTakesNoHintAway(t *testing.T) {
	g, hints := NewWithT(t), Hints{accountKey: required}
	g.Expect(hints.put(accountKey, "", errors.New("throttled"))).NotTo(Succeed())
	g.Expect(hints).To(HaveKey(accountKey))
	g.Expect(hints.put(accountKey, "", nil)).To(Succeed())
	g.Expect(hints).To(BeEmpty())
}
