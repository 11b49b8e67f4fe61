package handover

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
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
