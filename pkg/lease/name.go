package lease

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Keys that tell a reader of the Lease what its holder is doing.
const (
	// StepLabel names a step that has lasted over a second.
	StepLabel = "machine-handover.io/step"
	// WaitingForAnnotation says what that step waits for.
	WaitingForAnnotation = "machine-handover.io/waiting-for"
	// OutcomeAnnotation says how the last hold ended.
	OutcomeAnnotation = "machine-handover.io/last-outcome"
)

// ForMachineSet returns the name of the Lease that a MachineSet shares with its members.
func ForMachineSet(name string) string { return shorten("machineset-" + name) }

// ForMachine returns the name of the Lease of a Machine without a set.
func ForMachine(name string) string { return shorten("machine-" + name) }

func shorten(name string) string {
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "-" + hex.EncodeToString(sum[:8])
	return strings.TrimRight(name[:validation.DNS1123SubdomainMaxLength-len(suffix)], ".-") + suffix
}
