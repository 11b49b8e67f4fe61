package convert

import (
	"fmt"
	"strings"
)

// Severity says whether a Finding stops a conversion.
type Severity string

const (
	// Warning is for something that converts, but that the admin should know about.
	Warning Severity = "Warning"
	// Blocker is for something that does not convert.
	Blocker Severity = "Blocker"
)

// Code names a kind of Finding. Codes are stable; messages are not.
type Code string

// Codes of warnings.
const (
	// CodeUnknownField is a key that the API does not have.
	CodeUnknownField Code = "UnknownField"
	// CodeWrongCase is a key that is honoured although its case is wrong.
	CodeWrongCase Code = "WrongCase"
	// CodeNoEffect is a value that is kept for the way back, but does nothing.
	CodeNoEffect Code = "NoEffect"
	// CodeDefaulted is an absent value that the target needs, and gets from the source's default.
	CodeDefaulted Code = "Defaulted"
	// CodeLaunchDiffers is a value with which the target launches a slightly different instance.
	CodeLaunchDiffers Code = "LaunchDiffers"
	// CodeMetadataOptionsUnset says that Cluster API will enforce its own defaults for the instance metadata service.
	CodeMetadataOptionsUnset Code = "MetadataOptionsUnset"
	// CodeLossAccepted is a CodeNoCounterpart that AcceptLossAnnotation names.
	CodeLossAccepted Code = "LossAccepted"
	// CodeRightsDiffer is a setting that needs a right in the cloud which Cluster API's identity may lack.
	CodeRightsDiffer Code = "RightsDiffer"
	// CodeVolumesTagged says that Cluster API puts the Machine's tags on PersistentVolumes too.
	CodeVolumesTagged Code = "VolumesTagged"
	// CodeEndpointIgnored is a service endpoint of the cluster that Cluster API does not use.
	CodeEndpointIgnored Code = "EndpointIgnored"
	// CodeOperatorNeedsMachineAPI is a set that relies on an operator which knows only Machine API.
	CodeOperatorNeedsMachineAPI Code = "OperatorNeedsMachineAPI"
	// CodeRepairDiffers is a health check with which the target repairs other Machines, or at another time.
	CodeRepairDiffers Code = "RepairDiffers"
	// CodeDataUnreadable is a damaged DataAnnotation.
	CodeDataUnreadable Code = "DataUnreadable"
)

// Codes of blockers. One that cannot harm the object at hand comes as a warning.
const (
	// CodeInvalidProviderSpec is a providerSpec or infrastructure object that is absent, unreadable or for another cloud.
	CodeInvalidProviderSpec Code = "InvalidProviderSpec"
	// CodeMissingField is an absent value that the target cannot do without.
	CodeMissingField Code = "MissingField"
	// CodeInvalidValue is a value, or a combination, that the target rejects.
	CodeInvalidValue Code = "InvalidValue"
	// CodeNoCounterpart is a setting that the target does not have.
	CodeNoCounterpart Code = "NoCounterpart"
	// CodeAMIWithoutID is an image that is not given by its ID.
	CodeAMIWithoutID Code = "AMIWithoutID"
	// CodeCredentialsDiffer says that the two APIs would use different AWS credentials.
	CodeCredentialsDiffer Code = "CredentialsDiffer"
	// CodeCredentialsUnverified is a custom credentials Secret that could not be compared with the default one.
	CodeCredentialsUnverified Code = "CredentialsUnverified"
	// CodeClusterMismatch is an object for another cluster or region.
	CodeClusterMismatch Code = "ClusterMismatch"
	// CodeLoadBalancerMismatch is a load balancer with which Cluster API would not register the instance.
	CodeLoadBalancerMismatch Code = "LoadBalancerMismatch"
	// CodePublicSubnetUnlisted is a public IP in a subnet that the AWSCluster does not list as public.
	CodePublicSubnetUnlisted Code = "PublicSubnetUnlisted"
	// CodeMetadataConflict is a label or annotation with one value for the Machine and another for its Node.
	CodeMetadataConflict Code = "MetadataConflict"
	// CodeSelectorMismatch is a selector that would not find the set's Machines in both APIs.
	CodeSelectorMismatch Code = "SelectorMismatch"
	// CodeNeedsNewerRelease is a setting that Cluster API holds only on a later OpenShift release.
	CodeNeedsNewerRelease Code = "NeedsNewerRelease"
	// CodeDataTooNew is a DataAnnotation from a later release.
	CodeDataTooNew Code = "DataTooNew"
)

// Finding is one thing to know about a conversion.
type Finding struct {
	Severity Severity `json:"severity"`
	Code     Code     `json:"code"`
	// Path is the field in the source. It starts with a kind when the field is in an infrastructure object.
	Path    string `json:"path"`
	Message string `json:"message"`
	// WayOut says what to change so that the finding goes away.
	WayOut string `json:"wayOut,omitempty"`
}

// String returns the finding on one line.
func (f Finding) String() string {
	if f.WayOut == "" {
		return fmt.Sprintf("%s: %s [%s]", f.Path, f.Message, f.Code)
	}
	return fmt.Sprintf("%s: %s; %s [%s]", f.Path, f.Message, f.WayOut, f.Code)
}

// Findings are all the findings of one object, in a fixed order.
type Findings []Finding

// Blockers returns the findings that stop the conversion.
func (f Findings) Blockers() Findings { return f.with(Blocker) }

// Warnings returns the findings that do not.
func (f Findings) Warnings() Findings { return f.with(Warning) }

func (f Findings) with(severity Severity) (matching Findings) {
	for _, finding := range f {
		if finding.Severity == severity {
			matching = append(matching, finding)
		}
	}
	return matching
}

// String returns all findings on one line.
func (f Findings) String() string {
	lines := make([]string, len(f))
	for i, finding := range f {
		lines[i] = finding.String()
	}
	return strings.Join(lines, ". ")
}
