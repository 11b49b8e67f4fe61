package framework

import (
	"strings"
	"sync"

	"github.com/onsi/ginkgo/v2"
	"k8s.io/apimachinery/pkg/util/rand"
)

const namePrefix = "e2e-"

// Name returns a name that is unique, and the prefix of no other.
func Name(word string) string { return namePrefix + word + "-" + rand.String(5) }

func isOurs(name string) bool { return strings.HasPrefix(name, namePrefix) }

var mentioned sync.Map // From a spec's text to the name of its objects.

// Mentioned returns the words to look for in the logs when the current spec has failed, if it has any.
func Mentioned() []string {
	if name, known := mentioned.Load(ginkgo.CurrentSpecReport().FullText()); known {
		return []string{name.(string)}
	}
	return nil
}
