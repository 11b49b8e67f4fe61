package lease

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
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
func ForMachine(name string) string {
	if name = "machine-" + name; slices.Contains(leaderLeases, name) {
		return hashed(name)
	}
	return shorten(name)
}

// leaderLeases elect the controllers' leaders, in the same namespace.
var leaderLeases = []string{"machine-handover-sync", "machine-handover-migrate", "machine-handover-mapi-machine"}

func shorten(name string) string {
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return hashed(name)
}

func hashed(name string) string {
	sum := sha256.Sum256([]byte(name))
	suffix := "-" + hex.EncodeToString(sum[:8])
	return strings.TrimRight(name[:min(len(name), validation.DNS1123SubdomainMaxLength-len(suffix))], ".-") + suffix
}
