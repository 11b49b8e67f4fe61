package cloud

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// inMemory returns a Client that uses no socket, and so can run on synctest's clock.
func inMemory(fake *fakeAWS) *Client {
	s := &session{ec2: ec2.New(ec2.Options{Region: "us-east-1", HTTPClient: fake, Retryer: aws.NopRetryer{}})}
	s.forgetLookups()
	return &Client{session: s, machine: client.ObjectKey{Name: "worker-1"}, clusterID: "demo"}
}

func reservation(instances ...string) string {
	return "<reservationSet><item><instancesSet><item>" + strings.Join(instances, "</item><item>") + "</item></instancesSet></item></reservationSet>"
}

func instanceXML(id, state string) string {
	return fmt.Sprintf("<instanceId>%s</instanceId><instanceState><name>%s</name></instanceState>", id, state)
}

func allAre(state string) func(url.Values) reply {
	return func(r url.Values) reply {
		var instances []string
		for name := range r {
			if strings.HasPrefix(name, "Filter.1.Value.") {
				instances = append(instances, instanceXML(r.Get(name), state))
			}
		}
		return reply{body: reservation(instances...)}
	}
}

type tracked struct {
	*WithT
	*Tracker
	*fakeAWS
	client *Client
	// routine says, by the Machine's name, whether its last answer was.
	routine *sync.Map
}

func withTracker(t *testing.T, test func(tracked)) {
	synctest.Test(t, func(t *testing.T) {
		fake := newFakeAWS()
		tracker, answers := NewTracker(time.Minute), &sync.Map{}
		go tracker.Run(t.Context(), func(machine client.ObjectKey, routine bool) { answers.Store(machine.Name, routine) })
		test(tracked{NewWithT(t), tracker, fake, inMemory(fake), answers})
	})
}

// after lets virtual time pass, and returns what is then known of the instance.
func (t tracked) after(d time.Duration, id string) Sighting {
	t.Latest(client.ObjectKey{Name: id}, t.client.Query(id))
	time.Sleep(d)
	synctest.Wait()
	sighting, _ := t.Latest(client.ObjectKey{Name: id}, t.client.Query(id))
	return sighting
}

func TestAFleetIsDescribedInBatches(t *testing.T) {
	withTracker(t, func(t tracked) {
		t.on("DescribeInstances", allAre(StatePending))
		for i := range 500 {
			t.Latest(client.ObjectKey{Name: fmt.Sprint("i-", i)}, t.client.Query(fmt.Sprint("i-", i)))
		}
		t.Expect(t.after(batchGap, "i-499").Instances).To(ConsistOf(HaveField("State", StatePending)))
		t.Expect(len(t.sent("DescribeInstances"))).To(BeNumerically("<=", 4))

		t.on("DescribeInstances", allAre(StateRunning))
		t.Expect(t.after(time.Second, "i-499").Instances).To(ConsistOf(HaveField("State", StateRunning)))
		t.transcript()
		t.after(10*time.Minute, "i-0")
		t.Expect(t.sent("DescribeInstances")).To(And(HaveLen(10*3), Not(ContainElement(HaveKey("Filter.1.Value.201")))))
	})
}

func TestARefreshOvertakesTheResyncOfALargeFleet(t *testing.T) {
	withTracker(t, func(t tracked) {
		t.on("DescribeInstances", allAre(StateRunning))
		for i := range 2000 {
			t.Latest(client.ObjectKey{Name: fmt.Sprint("i-", i)}, t.client.Query(fmt.Sprint("i-", i)))
		}
		t.after(time.Second, "i-leaving")
		const slowAnswer = time.Second
		t.on("DescribeInstances", func(r url.Values) reply { time.Sleep(slowAnswer); return allAre(StateRunning)(r) })
		t.after(time.Minute-slowAnswer/2, "i-leaving")

		refreshed := time.Now()
		t.Refresh(client.ObjectKey{Name: "i-leaving"})
		t.Expect(t.after(2*slowAnswer, "i-leaving").Asked).To(BeTemporally(">=", refreshed))
		t.Expect(t.after(15*slowAnswer, "i-1999").Asked).To(BeTemporally(">", refreshed.Add(-slowAnswer)), "the resync goes on")
	})
}

func TestOnlyTheResyncIsRoutine(t *testing.T) {
	withTracker(t, func(t tracked) {
		routineAfter := func(d time.Duration) any {
			t.after(d, "i-1")
			routine, _ := t.routine.LoadAndDelete("i-1")
			return routine
		}
		t.on("DescribeInstances", allAre(StatePending))
		t.Expect(routineAfter(0)).To(BeFalse(), "the first answer")
		t.on("DescribeInstances", allAre(StateRunning))
		t.Expect(routineAfter(time.Second)).To(BeFalse(), "the end of a launch")
		t.Expect(routineAfter(time.Minute)).To(BeTrue())
		t.Refresh(client.ObjectKey{Name: "i-1"})
		t.Expect(routineAfter(time.Second)).To(BeFalse(), "a refresh")
	})
}

func TestAPassingFaultIsNotReportedForAKnownInstance(t *testing.T) {
	withTracker(t, func(t tracked) {
		t.on("DescribeInstances", allAre(StateRunning))
		t.after(time.Second, "i-known")
		t.on("DescribeInstances", refuse(503, "RequestLimitExceeded"))
		t.Refresh(client.ObjectKey{Name: "i-known"})
		t.Expect(t.after(time.Second, "i-new").Err).To(MatchError(ContainSubstring("RequestLimitExceeded")))
		t.Expect(t.after(0, "i-known").Instances).To(HaveLen(1))
		t.Expect(t.after(5*time.Second, "i-known").Err).To(HaveOccurred())

		t.on("DescribeInstances", always(""))
		t.Expect(t.after(time.Minute, "i-known")).To(And(HaveField("Err", BeNil()), HaveField("Misses", BeNumerically(">=", 2))))
	})
}

func TestOneHangingAccountHoldsUpNoOther(t *testing.T) {
	withTracker(t, func(t tracked) {
		hanging, release := newFakeAWS(), make(chan struct{})
		defer close(release)
		hanging.on("DescribeInstances", func(url.Values) reply { <-release; return reply{} })
		t.Latest(client.ObjectKey{Name: "stuck"}, inMemory(hanging).Query("i-stuck"))
		synctest.Wait()
		t.on("DescribeInstances", allAre(StateRunning))
		t.Expect(t.after(0, "i-1").Instances).To(HaveLen(1))
	})
}

func TestSearchByTags(t *testing.T) {
	g, fake := NewWithT(t), newFakeAWS()
	tagged := func(id, state, launched, extraTag string) string {
		return instanceXML(id, state) + fmt.Sprintf(`<launchTime>%s-01-01T00:00:00Z</launchTime>
			<tagSet><item><key>Name</key><value>worker-1</value></item><item><key>%s</key></item></tagSet>`, launched, extraTag)
	}
	fake.on("DescribeInstances", func(r url.Values) reply {
		if r.Has("NextToken") {
			return reply{body: reservation(tagged("i-new", StateRunning, "2025", "x"), tagged("i-capa", StateRunning, "2026", capaTagPrefix+"demo"))}
		}
		return reply{body: reservation(tagged("i-stopped", StateStopped, "2026", "x"), tagged("i-old", StateRunning, "2024", "x")) + "<nextToken>more</nextToken>"}
	})
	found, err := inMemory(fake).Query("").describe(t.Context(), []string{"worker-1"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(found["worker-1"]).To(HaveExactElements(HaveField("ID", "i-new"), HaveField("ID", "i-old"), HaveField("ID", "i-stopped")))
	g.Expect(fake.transcript()).To(ContainElements("DescribeInstances Filter.1.Name=tag:Name", "DescribeInstances Filter.1.Value.1=worker-1",
		"DescribeInstances Filter.2.Name=tag:kubernetes.io/cluster/demo", "DescribeInstances Filter.2.Value.1=owned"))
}

func TestAddresses(t *testing.T) {
	g, fake := NewWithT(t), newFakeAWS()
	fake.on("DescribeInstances", always(reservation(instanceXML("i-1", StateRunning)+`<vpcId>vpc-1</vpcId>
		<privateDnsName>ip-7.ec2.internal</privateDnsName><dnsName>public.example</dnsName><ipAddress>192.0.2.1</ipAddress><networkInterfaceSet>
		<item><status>in-use</status><attachment><deviceIndex>1</deviceIndex></attachment>
			<privateIpAddressesSet><item><privateIpAddress>10.0.1.1</privateIpAddress></item></privateIpAddressesSet></item>
		<item><status>detaching</status><privateIpAddressesSet><item><privateIpAddress>10.9.9.9</privateIpAddress></item></privateIpAddressesSet></item>
		<item><status>in-use</status><privateIpAddressesSet><item><privateIpAddress>10.0.0.7</privateIpAddress></item></privateIpAddressesSet>
			<ipv6AddressesSet><item><ipv6Address>2001:db8:0:0:0:0:0:7</ipv6Address></item></ipv6AddressesSet></item></networkInterfaceSet>`)))
	fake.on("DescribeVpcs", always(`<vpcSet><item><dhcpOptionsId>dopt-1</dhcpOptionsId></item></vpcSet>`))
	describe := func() Instance {
		found, err := inMemory(fake).Query("i-1").describe(t.Context(), []string{"i-1"})
		g.Expect(err).NotTo(HaveOccurred())
		return found["i-1"][0]
	}

	fake.on("DescribeDhcpOptions", always(`<dhcpOptionsSet><item><dhcpConfigurationSet><item><key>domain-name</key>
		<valueSet><item><value>ec2.internal corp.example</value></item></valueSet></item></dhcpConfigurationSet></item></dhcpOptionsSet>`))
	g.Expect(describe().Addresses).To(Equal([]corev1.NodeAddress{
		{Type: "InternalIP", Address: "2001:db8::7"}, {Type: "InternalIP", Address: "10.0.0.7"}, {Type: "InternalIP", Address: "10.0.1.1"},
		{Type: "ExternalIP", Address: "192.0.2.1"}, {Type: "InternalDNS", Address: "ip-7.ec2.internal"}, {Type: "Hostname", Address: "ip-7.ec2.internal"},
		{Type: "InternalDNS", Address: "ip-7.corp.example"}, {Type: "ExternalDNS", Address: "public.example"},
	}))

	fake.on("DescribeDhcpOptions", always(""))
	g.Expect(describe().Addresses).To(ContainElement(corev1.NodeAddress{Type: "InternalDNS", Address: "ip-7"}))

	fake.on("DescribeDhcpOptions", refuse(503, "RequestLimitExceeded"))
	g.Expect(describe()).To(And(HaveField("AddressesIncomplete", true), HaveField("Addresses", HaveLen(7))))
}
