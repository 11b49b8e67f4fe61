package ec2proxy

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"html"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// metadataDefaults are what EC2 gives a launch that says nothing of IMDSv2, and moto lacks.
type metadataDefaults struct {
	// tokens is the account's default, or "".
	tokens string
	// strictImages were registered with ImdsSupport v2.0.
	strictImages []string
}

func (d *metadataDefaults) get() Reply {
	const format = `<GetInstanceMetadataDefaultsResponse><accountLevel>%s</accountLevel></GetInstanceMetadataDefaultsResponse>`
	return Reply{http.StatusOK, fmt.Appendf(nil, format, lo.Ternary(d.tokens == "", "", "<httpTokens>"+html.EscapeString(d.tokens)+"</httpTokens>"))}
}

func (d *metadataDefaults) modify(call Call) Reply {
	d.tokens = strings.TrimPrefix(call.Params.Get("HttpTokens"), "no-preference")
	return Reply{http.StatusOK, []byte(`<ModifyInstanceMetadataDefaultsResponse><return>true</return></ModifyInstanceMetadataDefaultsResponse>`)}
}

func (d *metadataDefaults) noteImage(call Call, registered Reply) Reply {
	var image struct {
		ID string `xml:"imageId"`
	}
	if call.Params.Get("ImdsSupport") == "v2.0" && xml.Unmarshal(registered.Body, &image) == nil {
		d.strictImages = append(d.strictImages, image.ID)
	}
	return registered
}

func (d *metadataDefaults) describeImages(described Reply) Reply {
	for _, id := range d.strictImages {
		element := "<imageId>" + id + "</imageId>"
		described.Body = bytes.ReplaceAll(described.Body, []byte(element), []byte(element+"<imdsSupport>v2.0</imdsSupport>"))
	}
	return described
}

// complete lets the launch win over the account, and the account over the image.
func (d *metadataDefaults) complete(launch Call) Call {
	const key = "MetadataOptions.HttpTokens"
	tokens := cmp.Or(launch.Params.Get(key), d.tokens, lo.Ternary(slices.Contains(d.strictImages, launch.Params.Get("ImageId")), "required", ""))
	if tokens != "" {
		launch.Params = maps.Clone(launch.Params)
		launch.Params.Set(key, tokens)
	}
	return launch
}
