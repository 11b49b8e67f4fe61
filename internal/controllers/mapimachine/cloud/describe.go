package cloud

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// maxFilterValues is EC2's limit for one request.
const maxFilterValues = 200

// Query says how a Machine's instances are found.
type Query struct {
	source
	// value is an instance id, or the Machine's name when searching by tags.
	value string
	zone  string
	// Eager has the answer renewed every few seconds, even if the instances are at rest.
	Eager bool
}

// source is what the Queries of one request have in common.
type source struct {
	session *session
	// clusterID is set when searching by tags.
	clusterID string
	// withCAPA lets a search find what CAPA has launched, as the installer has it do for the control plane.
	withCAPA bool
}

// Query finds the instance with that id. Without one, it finds those tagged with the Machine's name and cluster.
func (c *Client) Query(id string) Query {
	if id != "" {
		return Query{source: source{session: c.session}, value: id, zone: c.zone}
	}
	return Query{source: source{session: c.session, clusterID: c.clusterID, withCAPA: c.controlPlane}, value: c.machine.Name}
}

func (s source) byTags() bool { return s.clusterID != "" }

// describe returns the instances for each value, best first. Ids go in a filter, where an unknown one fails nothing.
func (s source) describe(ctx context.Context, values []string) (map[string][]Instance, error) {
	input := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{filter("instance-id", values...)}, MaxResults: aws.Int32(1000)}
	if s.byTags() {
		input.Filters = []ec2types.Filter{filter("tag:"+nameTag, values...), filter("tag:"+clusterTagPrefix+s.clusterID, owned)}
	}
	return s.send(ctx, input)
}

// answer is what EC2 said of one value.
type answer struct {
	instances []Instance
	err       error
}

// ask answers each query. While one zone is impaired, EC2 fails every request that does not name instances of other
// zones alone, so after a failure it is asked that way.
func (s source) ask(ctx context.Context, queries []Query) map[string]answer {
	var values []string
	byZone := map[string][]string{}
	for _, q := range queries {
		values, byZone[q.zone] = append(values, q.value), append(byZone[q.zone], q.value)
	}
	answers := map[string]answer{}
	found, err := s.describe(ctx, values)
	for _, value := range values {
		answers[value] = answer{found[value], err}
	}
	if !s.byTags() && Unanswered(err) {
		for _, ids := range byZone {
			s.askOutright(ctx, ids, answers)
		}
	}
	return answers
}

// askOutright names the instances. One that EC2 does not know fails the request, so that is then halved.
func (s source) askOutright(ctx context.Context, ids []string, answers map[string]answer) {
	found, err := s.send(ctx, &ec2.DescribeInstancesInput{InstanceIds: ids})
	if hasCode(err, "InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed") {
		if len(ids) > 1 {
			s.askOutright(ctx, ids[:len(ids)/2], answers)
			s.askOutright(ctx, ids[len(ids)/2:], answers)
			return
		}
		err = nil
	}
	for _, id := range ids {
		answers[id] = answer{found[id], err}
	}
}

func (s source) send(ctx context.Context, input *ec2.DescribeInstancesInput) (map[string][]Instance, error) {
	described, err := allPages(ctx, ec2.NewDescribeInstancesPaginator(s.session.ec2, input), func(page *ec2.DescribeInstancesOutput) []ec2types.Instance {
		return lo.FlatMap(page.Reservations, func(r ec2types.Reservation, _ int) []ec2types.Instance { return r.Instances })
	})
	if err != nil {
		return nil, err
	}

	found := map[string][]Instance{}
	for _, instance := range slices.SortedFunc(slices.Values(s.session.withAddresses(ctx, described)), runningThenNewest) {
		if !s.byTags() {
			found[instance.ID] = []Instance{instance}
		} else if name := instance.tags[nameTag]; s.withCAPA || !instance.belongsToCAPA() {
			found[name] = append(found[name], instance)
		}
	}
	return found, nil
}

func (s *session) withAddresses(ctx context.Context, described []ec2types.Instance) []Instance {
	var instances []Instance
	unreadable := map[string]bool{}
	for _, d := range described {
		var domains []string
		vpc := aws.ToString(d.VpcId)
		if vpc != "" && !unreadable[vpc] {
			var err error
			if domains, err = s.domains(ctx, vpc); err != nil {
				unreadable[vpc] = true
				log.FromContext(ctx).Error(err, "Cannot read the VPC's domain names", "vpc", vpc)
			}
		}
		instance := instanceOf(d)
		instance.Addresses, instance.AddressesIncomplete = addressesOf(d, domains), unreadable[vpc]
		instances = append(instances, instance)
	}
	return instances
}

// belongsToCAPA tells the instance of a Cluster API Machine that merely has the same name. One that was handed over is
// known by its id.
func (i Instance) belongsToCAPA() bool {
	return lo.SomeBy(lo.Keys(i.tags), func(key string) bool { return strings.HasPrefix(key, capaTagPrefix) })
}

func runningThenNewest(a, b Instance) int {
	rank := func(i Instance) int { return lo.Ternary(i.State == StateRunning, 0, 1) }
	return cmp.Or(cmp.Compare(rank(a), rank(b)), b.launched.Compare(a.launched), cmp.Compare(a.ID, b.ID))
}
