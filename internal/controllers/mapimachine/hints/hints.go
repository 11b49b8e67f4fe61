// Package hints tells CAPA's launches what only EC2 knows, so that none is less secure than Machine API's. Left alone,
// CAPA allows IMDSv1 whatever the account or the image says, and launches into the VPC's default security group when its
// groups are given by filters.
//
// The hints are an annotation on the anchor, from which the policy launch-hints completes each new AWSMachine. So they
// change no template, and also serve a set that is applied from Git or has been retired.
package hints

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
)

// Hints are stored as the line "v1" and then a line "key = value" for each. All their words are separated by tabs.
type Hints map[string]string

const (
	version, equals, and = "v1", "\t=\t", "\t&\t"

	// The value of these three is required.
	accountKey             = "account"
	imagePrefix, setPrefix = "image\t", "set\t"
	required               = "required"

	// The value of this one is the groups' ids, separated by commas.
	groupsPrefix = "groups\t"
)

func parse(text string) Hints {
	hints := Hints{}
	if lines := strings.Split(text, "\n"); lines[0] == version {
		for _, line := range lines[1:] {
			if key, value, found := strings.Cut(line, equals); found {
				hints[key] = value
			}
		}
	}
	return hints
}

func (h Hints) String() string {
	lines := []string{version}
	for _, key := range slices.Sorted(maps.Keys(h)) {
		lines = append(lines, key+equals+h[key])
	}
	return strings.Join(lines, "\n")
}

// put takes a hint away only on an answer that is free of error.
func (h Hints) put(key, value string, err error) error {
	if value != "" {
		h[key] = value
	} else if err == nil {
		delete(h, key)
	}
	return err
}

// groupsKey is "" for filters that cannot be written as a key.
func groupsKey(filters []mapiv1.Filter) string {
	key := groupsPrefix + strings.Join(lo.Map(filters, func(f mapiv1.Filter, _ int) string { return f.Name + "\t" + strings.Join(f.Values, "\t") }), and)
	if strings.Contains(key, "\n") || strings.Contains(key+"\t", equals) || !reflect.DeepEqual(filtersOf(key), filters) {
		return ""
	}
	return key
}

func filtersOf(key string) []mapiv1.Filter {
	return lo.Map(strings.Split(strings.TrimPrefix(key, groupsPrefix), and), func(filter string, _ int) mapiv1.Filter {
		words := strings.Split(filter, "\t")
		return mapiv1.Filter{Name: words[0], Values: words[1:]}
	})
}
