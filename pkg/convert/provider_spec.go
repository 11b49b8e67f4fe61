package convert

import (
	"encoding/json"
	"reflect"

	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/pkg/unknownkeys"
)

// decodeLeniently reads a providerSpec as Machine API does: keys in any case, numbers where strings belong, unknown
// keys ignored. Machine API's own decoder is the last of three, because it is many times slower than the others.
func decodeLeniently[Config any](raw []byte) (*Config, []unknownkeys.Stray, error) {
	config := new(Config)
	if inexact, err := strictjson.UnmarshalStrict(raw, config); err == nil && len(inexact) == 0 {
		return config, nil, nil
	}
	var document any
	if err := json.Unmarshal(raw, &document); err != nil {
		return config, nil, err
	}
	strays := unknownkeys.Find(document, reflect.TypeFor[Config]())
	if config = new(Config); json.Unmarshal(raw, config) == nil {
		return config, strays, nil
	}
	config = new(Config)
	return config, strays, yaml.Unmarshal(raw, config)
}

func (s *scope) reportStrays(prefix string, strays []unknownkeys.Stray) {
	for _, stray := range strays {
		switch path := prefix + stray.Path; {
		case stray.WrongCase:
			s.warn(CodeWrongCase, path, "it is read as "+stray.Likely, "write "+stray.Likely)
		case stray.Likely != "":
			s.warn(CodeUnknownField, path, "there is no such field, so it has no effect", "remove it, or write "+stray.Likely+" if that was meant")
		default:
			s.warn(CodeUnknownField, path, "there is no such field, so it has no effect", "remove it")
		}
	}
}
