package role

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

func TestEachFormThatWeOrOpenShiftHaveStoredHasItsRole(t *testing.T) {
	for _, c := range []struct {
		marker, pause string
		finalizer     bool
		is, whenHeld  Role
	}{
		{"", "", false, Original, Original},
		{"", "true", false, Original, Original},
		{"", RestorePause, true, Original, Original},
		{`{"version":1,"name":"a","uid":"own","authority":"x","base":""}`, MirrorPause, true, Mirror, RestoredMirror},
		{`{"version":1,"name":"a","authority":"x","owner":"set","base":""}`, "", true, Mirror, RestoredMirror},
		{`{"version":2,"name":"a","uid":"own","base":{"other":"form"}}`, "", true, Mirror, RestoredMirror},
		{`{"version":1,"name":"a","uid":"former"}`, MirrorPause, true, RestoredMirror, RestoredMirror},
		{`{"version":1,"name":"b","uid":"own"}`, "", true, Copy, Copy},
		{`damaged`, "", false, Copy, Copy},
		{"", MirrorPause, false, Copy, Copy},
		{"", "true", true, Copy, Copy},
		{"", PausePrefix + "abc@own", false, PausedSource, Original},
		{"", PausePrefix + "abc", false, PausedSource, Original},
		{"", PausePrefix + "abc@former", true, Original, Original},
	} {
		obj := &metav1.ObjectMeta{Name: "a", UID: "own", Annotations: lo.OmitByValues(map[string]string{keys.MarkerAnnotation: c.marker, pausedAnnotation: c.pause}, []string{""})}
		if c.finalizer {
			obj.Finalizers = []string{keys.SyncFinalizer}
		}
		NewWithT(t).Expect(Of(obj)).To(Equal(c.is), "%+v", c)
		Hold(obj)
		NewWithT(t).Expect(Of(obj)).To(Equal(c.whenHeld), "held: %+v", c)
	}
}
