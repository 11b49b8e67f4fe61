package handover

import (
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// A commit to a side whose managers do not act would leave nobody in charge. This file looks for signs of life.

const capiManager = "Cluster API's manager"

func providerManager(p *pair.Pair) string { return p.Facts.Provider().Name + "'s manager" }

// checkTarget makes sure that the target's managers have taken note of the pair.
func checkTarget(p *pair.Pair, target pair.Side) *Obstacle {
	if target == pair.MAPI {
		if c := mapi.Condition(p.MAPI, mapi.PausedCondition); c == nil || !strings.HasSuffix(c.Message, mapi.ReadyToLead) {
			return waiting("mapi-machine has not answered the request: check that it is running")
		}
		return nil
	}
	for _, part := range p.Parts(pair.CAPI) {
		manager := capiManager
		if part == p.Infra {
			manager = providerManager(p)
		}
		if !safety.PauseAcknowledged(part) {
			return waiting("%s has not acted on the mirror: check that it is running", manager)
		}
	}
	return nil
}

// checkDrains makes sure that Cluster API would drain a Node before it terminates the instance.
func checkDrains(facts *cluster.Facts) *Obstacle {
	switch {
	case !cluster.ReachesNodes(facts.Cluster):
		return waiting("%s has not connected to the Nodes: see the condition %s of the Cluster %s, and the Secret %[3]s-kubeconfig",
			capiManager, clusterv1.ClusterRemoteConnectionProbeCondition, facts.Name)
	case !facts.Anchored:
		return mirroring("sync has yet to create the Machine %s, without which Cluster API drains no Node; check that it is running", keys.AnchorName)
	}
	return nil
}

// knocks are the dry runs that show the managers of Cluster API and CAPA to be running now.
func knocks(p *pair.Pair, target pair.Side) (trial []plan.Write) {
	if target == pair.CAPI {
		for _, obj := range []client.Object{p.Infra, p.CAPI} {
			trial = append(trial, plan.Write{Verb: plan.Knock, After: obj})
		}
	}
	return trial
}

// unanswered names the manager behind a webhook that could not be called.
func unanswered(p *pair.Pair) *Obstacle {
	_, rest, _ := strings.Cut(p.Rejection.Error(), `failed calling webhook "`)
	webhook, _, _ := strings.Cut(rest, `"`)
	manager := "the server of a webhook"
	if strings.HasSuffix(webhook, ".infrastructure.cluster.x-k8s.io") {
		manager = providerManager(p)
	} else if strings.HasSuffix(webhook, ".cluster.x-k8s.io") {
		manager = capiManager
	}
	return waiting("%s does not answer at %s: check that it is running", manager, webhook)
}
