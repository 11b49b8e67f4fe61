package cloud

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AttemptAnnotation counts the client tokens that a Machine has used up, as v1/<count>. EC2 binds a token to its first
// request even if it refuses that one, so a Machine that changes while it waits for capacity needs another.
const AttemptAnnotation = "machine-handover.io/launch-attempt"

func attemptOf(machine metav1.Object) (attempt int) {
	_, _ = fmt.Sscanf(machine.GetAnnotations()[AttemptAnnotation], "v1/%d", &attempt) // Without one it is the first.
	return attempt
}

// RenewToken makes the Machine's next launch a new request to EC2. No earlier one may have been carried out.
func RenewToken(machine *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(machine, AttemptAnnotation, fmt.Sprintf("v1/%d", attemptOf(machine)+1))
}

func (c *Client) token() string {
	if c.attempt == 0 {
		return string(c.uid)
	}
	return fmt.Sprintf("%s-%d", c.uid, c.attempt)
}
