package hints

import (
	"context"
	"errors"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// survey is one look at EC2 and the fleet.
type survey struct {
	hints    Hints
	aws      *cloud.Client
	machines []mapiv1.Machine
}

// account goes by the instances if EC2 will not say. With none to go by, it takes the stricter answer.
func (s survey) account(ctx context.Context) {
	requires, known, err := s.aws.AccountRequiresIMDSv2(ctx)
	if !known {
		witnesses := lo.Filter(s.machines, func(m mapiv1.Machine, _ int) bool {
			config, err := cloud.Decode(m.Spec.ProviderSpec)
			return err == nil && config.MetadataServiceOptions.Authentication == "" && tokensOf(m) != ""
		})
		requires = len(witnesses) == 0 || slices.ContainsFunc(witnesses, func(m mapiv1.Machine) bool { return tokensOf(m) == required })
	}
	_ = s.hints.put(accountKey, lo.Ternary(requires, required, ""), err) // The instances have answered instead.
}

func tokensOf(machine mapiv1.Machine) string {
	options, _ := keys.ParseMetadataOptions(machine.Annotations[keys.MetadataOptionsAnnotation])
	return options.HTTPTokens
}

func (s survey) set(ctx context.Context, set *mapiv1.MachineSet) error {
	config, err := cloud.Decode(set.Spec.Template.Spec.ProviderSpec)
	if err != nil {
		return nil // It launches under neither API.
	}
	var errs []error
	for _, group := range config.SecurityGroups {
		if key := groupsKey(group.Filters); key != "" && lo.FromPtr(group.ID) == "" {
			errs = append(errs, s.groups(ctx, key))
		}
	}
	image := imagePrefix + lo.FromPtr(config.AMI.ID)
	if image != imagePrefix {
		requires, err := s.aws.ImageRequiresIMDSv2(ctx, *config.AMI.ID)
		errs = append(errs, s.hints.put(image, lo.Ternary(requires, required, ""), err))
	}
	// The other hints serve only an AWSMachine without metadata options, and in a dual-stack cluster each has some.
	requires := slices.ContainsFunc(s.machines, func(m mapiv1.Machine) bool { return membership.SetOf(&m) == set.Name && tokensOf(m) == required })
	if s.hints[accountKey] != "" || s.hints[image] != "" {
		requires = s.aws.DualStack()
	}
	requires = requires && config.MetadataServiceOptions.Authentication == ""
	return errors.Join(append(errs, s.hints.put(setPrefix+set.Name, lo.Ternary(requires, required, ""), nil))...)
}

func (s survey) groups(ctx context.Context, key string) error {
	ids, err := s.aws.GroupsMatching(ctx, filtersOf(key))
	return s.hints.put(key, strings.Join(ids, ","), err)
}
