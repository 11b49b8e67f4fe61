package main

import (
	"bytes"
	"context"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/discovery"

	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// load is what the API server and EC2 have been put to by everyone, since the start.
type load struct {
	// writes leaves out Leases, conflicts and dry runs.
	writes, watchBytes, policySeconds float64
	ourEC2Calls, capaEC2Calls         float64
}

func (l load) since(before load) load {
	return load{
		l.writes - before.writes, l.watchBytes - before.watchBytes, l.policySeconds - before.policySeconds,
		l.ourEC2Calls - before.ourEC2Calls, l.capaEC2Calls - before.capaEC2Calls,
	}
}

func (b *bench) load(ctx context.Context) (load, error) {
	text, err := discovery.NewDiscoveryClientForConfigOrDie(b.Config).RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return load{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	sum := func(name string, counts func(labels map[string]string) bool) (total float64) {
		for _, metric := range families[name].GetMetric() {
			labels := map[string]string{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			if counts(labels) {
				total += metric.GetCounter().GetValue() + metric.GetHistogram().GetSampleSum()
			}
		}
		return total
	}
	return load{
		writes: sum("apiserver_request_total", func(l map[string]string) bool {
			return !slices.Contains([]string{"GET", "LIST", "WATCH"}, l["verb"]) && l["dry_run"] == "" && l["resource"] != "leases" && l["code"] != "409"
		}),
		watchBytes:    sum("apiserver_watch_events_sizes", func(map[string]string) bool { return true }),
		policySeconds: sum("apiserver_admission_controller_admission_duration_seconds", func(l map[string]string) bool { return l["name"] == "ValidatingAdmissionPolicy" }),
		ourEC2Calls:   b.ec2Calls(sandbox.MAPIAccessKey), capaEC2Calls: b.ec2Calls(sandbox.CAPAAccessKey),
	}, err
}

func (b *bench) ec2Calls(accessKey string) float64 {
	return float64(len(b.EC2.Calls(ec2proxy.Selector{AccessKey: accessKey})))
}
