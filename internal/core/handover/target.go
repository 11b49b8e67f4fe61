package handover

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// A commit to a side that cannot do the job would leave nobody in charge. This file asks for evidence that it can.

// title is how a message names a controller.
func title(who mapi.Actor) string {
	switch who {
	case mapi.Sync, mapi.Migrate, mapi.MAPIMachine:
		return string(who)
	case mapi.CAPIManager:
		return "Cluster API's manager"
	}
	return string(who) + "'s manager"
}

// checkTarget makes sure that the target's managers have taken note of the pair.
func checkTarget(p *pair.Pair, target pair.Side) *Obstacle {
	if target == pair.MAPI {
		switch answer := mapi.Condition(p.MAPI, mapi.ReadyToLeadCondition); {
		case answer == nil:
			return Silent(mapi.MAPIMachine, "mapi-machine has not answered the request: check that it is running")
		case answer.Status != corev1.ConditionTrue:
			return Unfit(mapi.MAPIMachine, "mapi-machine could not take charge: %s", answer.Message)
		}
		return nil
	}
	for _, part := range p.Parts(pair.CAPI) {
		if who := p.ManagerOf(part); !safety.PauseAcknowledged(part) {
			return Silent(who, "%s has not acted on the mirror: check that it is running", title(who))
		}
	}
	return nil
}

// checkAdoptable passes on what mapi-machine has found in EC2.
func checkAdoptable(p *pair.Pair, target pair.Side) *Obstacle {
	switch verdict := mapi.Condition(p.MAPI, mapi.AdoptableCondition); {
	case target == pair.MAPI || verdict == nil || verdict.Status == corev1.ConditionTrue:
		return nil
	case verdict.Reason == mapi.ReasonVolumeTags:
		return unlessAccepted(p, keys.LossOfVolumeTags, verdict.Message)
	case verdict.Status == corev1.ConditionFalse:
		return refused("%s", verdict.Message)
	default:
		return Silent(mapi.MAPIMachine, "%s", verdict.Message)
	}
}

// checkDrains makes sure that Cluster API would drain a Node before it terminates the instance.
func checkDrains(facts *cluster.Facts) *Obstacle {
	switch {
	case !cluster.ReachesNodes(facts.Cluster):
		return Silent(mapi.CAPIManager, "%s has not connected to the Nodes: see the condition %s of the Cluster %s, and the Secret %[3]s-kubeconfig",
			title(mapi.CAPIManager), clusterv1.ClusterRemoteConnectionProbeCondition, facts.Name)
	case !facts.Anchored:
		return mirroring("sync has yet to create the Machine %s, without which Cluster API drains no Node; check that it is running", keys.AnchorName)
	}
	return nil
}

// CheckProbe passes on the provider's bad answer to the probe, if one stands.
func CheckProbe(facts *cluster.Facts) *Obstacle {
	if facts.Probe == nil {
		return nil
	}
	if _, err := facts.Probed(facts.Probe); err != nil {
		return Unfit(facts.ProviderManager(), "%s cannot reach %s, so it could launch and terminate nothing. Check its log, the Secret %s, and any proxy that its pod needs. It says: %v",
			facts.Provider().Name, facts.Provider().Type, facts.Provider().Credentials, err)
	}
	return nil
}

// Unanswered names the manager behind a webhook that could not be called.
func Unanswered(facts *cluster.Facts, err error) *Obstacle {
	_, rest, _ := strings.Cut(err.Error(), `failed calling webhook "`)
	webhook, _, _ := strings.Cut(rest, `"`)
	if who := ServerOf(facts, webhook); who != "" {
		return Silent(who, "%s does not answer at %s: check that it is running", title(who), webhook)
	}
	return waiting("the server of a webhook does not answer at %s: check that it is running", webhook)
}

// ServerOf returns which of Cluster API's managers serves the webhook of that name, or "".
func ServerOf(facts *cluster.Facts, webhook string) mapi.Actor {
	switch {
	case strings.HasSuffix(webhook, "."+facts.Provider().GroupVersion.Group):
		return facts.ProviderManager()
	case strings.HasSuffix(webhook, "."+clusterv1.GroupVersion.Group):
		return mapi.CAPIManager
	}
	return ""
}
