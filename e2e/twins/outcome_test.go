package twins

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// outcome is what must be the same in both copies: every field of each instance and each Node, by its path.
type outcome map[string]string

// ofItsOwn are the fields in which no two instances or Nodes are alike.
var ofItsOwn = regexp.MustCompile(`(?i)(instance|volume|attachment|networkinterface|request)id$|(ipaddress|publicip|dnsname|macaddress|time|token)$|StateTransitionReason|Profile\.Id$`)

// knownGains are what the copy that moves may have in addition, by the codes under which check and docs/differences.md
// list them. It may lack nothing.
var knownGains = map[string]*regexp.Regexp{
	"NodeMetadata":      regexp.MustCompile(`Node (label|annotation) (machine\.openshift\.io/cluster-api-(cluster|machine-role|machine-type|machineset)|cluster\.x-k8s\.io/[a-z-]+(name|namespace|kind|machine)|cluster\.x-k8s\.io/machine|machine-handover\.io/forwarded|hand\.example\.com/key\d|pre-terminate\.delete\.hook.*)$`),
	"SpotLabel":         regexp.MustCompile(`Node label cluster\.x-k8s\.io/interruptible$`),
	"OnDemandInSpotSet": regexp.MustCompile(`adopted by a spot set: Node label machine\.openshift\.io/interruptible-instance$`),
	"InstanceTags":      regexp.MustCompile(`tag (MachineName|sigs\.k8s\.io/cluster-api-provider-aws/(role|cluster/.*))$`),
}

func (o outcome) withoutKnownGains(over outcome) outcome {
	return lo.OmitBy(o, func(path, _ string) bool {
		return !lo.HasKey(over, path) && lo.SomeBy(lo.Values(knownGains), func(gain *regexp.Regexp) bool { return gain.MatchString(path) })
	})
}

func (c *fleet) outcome() outcome {
	tally := c.EC2()
	c.Consistently(c.EC2).Should(Equal(tally))
	result := outcome{"instances": fmt.Sprintf("%+v", tally)}
	for n, m := range c.machines {
		i := c.instanceOf(m)
		anonymous := strings.NewReplacer(m.Name, "MACHINE", c.Name, "FLEET", i.ID, "INSTANCE")
		add := func(what string, fields map[string]string) {
			for path, value := range fields {
				result[fmt.Sprint("Machine ", n, lo.Ternary(m.adoptedBySpot, ", adopted by a spot set", ""), ": ", what, " ", path)] = anonymous.Replace(value)
			}
		}
		add("launch", map[string]string{
			"summary":   fmt.Sprint(i.Type, " in ", i.Zone, " of ", i.Launch.Params.Get("ImageId"), ", terminated: ", i.Terminated),
			"user data": i.Launch.Params.Get("UserData"),
		})
		if m.gone {
			continue
		}
		fields, tags := c.describe(i)
		add("instance", fields)
		add("tag", tags)
		node := m.Node()
		add("Node label", node.Labels)
		add("Node annotation", node.Annotations)
		add("Node taint", lo.Associate(node.Spec.Taints, func(t corev1.Taint) (string, string) { return t.Key, t.ToString() }))
		node.Spec.Taints = nil
		add("Node", c.flatten(node.Spec))
	}
	lostEdits := slices.DeleteFunc(c.Warnings(), func(warning string) bool { return !strings.HasPrefix(warning, "Edit") })
	c.Expect(lostEdits).To(BeEmpty(), "each action went to the side in charge, or was forwarded")
	return result
}

// describe also has the volumes as they were asked for, since moto keeps little of them.
func (c *fleet) describe(i ec2proxy.Instance) (fields, tags map[string]string) {
	out, err := ec2.NewFromConfig(sb.AWS).DescribeInstances(c.Ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{i.ID}})
	c.Expect(err).NotTo(HaveOccurred())
	instance := out.Reservations[0].Instances[0]
	tags = lo.Associate(instance.Tags, func(tag ec2types.Tag) (string, string) { return *tag.Key, *tag.Value })
	instance.Tags = nil
	fields = c.flatten(instance)
	for key := range i.Launch.Params {
		if strings.HasPrefix(key, "BlockDeviceMapping.") {
			fields[key] = i.Launch.Params.Get(key)
		}
	}
	return fields, tags
}

func (c *fleet) flatten(value any) map[string]string {
	encoded, err := json.Marshal(value)
	c.Expect(err).NotTo(HaveOccurred())
	var document any
	c.Expect(json.Unmarshal(encoded, &document)).To(Succeed())
	fields := map[string]string{}
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, child := range node {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range node {
				walk(fmt.Sprint(path, ".", i), child)
			}
		case nil:
		default:
			if !ofItsOwn.MatchString(path) {
				fields[path] = fmt.Sprint(node)
			}
		}
	}
	walk("", document)
	return fields
}

func TestTheManualListsEachKnownGain(t *testing.T) {
	manual, err := os.ReadFile("../../docs/differences.md")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for code := range knownGains {
		NewWithT(t).Expect(string(manual)).To(ContainSubstring("`" + code + "`"))
	}
}
