package keys

import (
	"encoding/json"
	"fmt"
)

// MetadataOptionsAnnotation records on a Machine what its instance's metadata options really are. CAPA enforces the
// options in an AWSMachine on the instance it adopts, so a guess could turn IMDSv2 enforcement off.
const MetadataOptionsAnnotation = "machine-handover.io/metadata-options"

const metadataOptionsVersion = 1

// MetadataOptions are an instance's metadata options, with EC2's own values.
type MetadataOptions struct {
	HTTPTokens              string `json:"httpTokens,omitempty"`
	HTTPEndpoint            string `json:"httpEndpoint,omitempty"`
	HTTPPutResponseHopLimit int32  `json:"httpPutResponseHopLimit,omitempty"`
	HTTPProtocolIPv6        string `json:"httpProtocolIpv6,omitempty"`
	InstanceMetadataTags    string `json:"instanceMetadataTags,omitempty"`
}

type storedMetadataOptions struct {
	Version int `json:"version"`
	MetadataOptions
}

// String returns the annotation's value.
func (o MetadataOptions) String() string {
	data, _ := json.Marshal(storedMetadataOptions{metadataOptionsVersion, o}) // Strings and numbers always encode.
	return string(data)
}

// ParseMetadataOptions reads the annotation's value.
func ParseMetadataOptions(value string) (MetadataOptions, error) {
	var stored storedMetadataOptions
	if err := json.Unmarshal([]byte(value), &stored); err != nil {
		return MetadataOptions{}, fmt.Errorf("annotation %s is not valid JSON: %w", MetadataOptionsAnnotation, err)
	}
	if stored.Version != metadataOptionsVersion {
		return MetadataOptions{}, fmt.Errorf("annotation %s has version %d, and this release reads version %d",
			MetadataOptionsAnnotation, stored.Version, metadataOptionsVersion)
	}
	return stored.MetadataOptions, nil
}
