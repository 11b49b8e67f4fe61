// Package fitness finds out whether Cluster API has what it needs to run Machines, where no object of a pair shows that.
package fitness

import (
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// Examine returns what is wrong with the credentials of either manager, or nil. It stores nothing.
func Examine(ctx context.Context, reader client.Reader, reviewer client.Writer, facts *cluster.Facts) (*handover.Obstacle, error) {
	if obstacle, err := examineProvider(ctx, reader, facts); obstacle != nil || err != nil {
		return obstacle, err
	}
	return examineDrains(ctx, reader, reviewer, facts)
}

// examineProvider knows the fault of a cluster with short-lived credentials, where OpenShift before 5.0 mounts no token.
func examineProvider(ctx context.Context, reader client.Reader, facts *cluster.Facts) (*handover.Obstacle, error) {
	provider := facts.Provider()
	secret, err := pair.Get(ctx, reader, facts.CAPINamespace, provider.Credentials, &corev1.Secret{})
	if secret == nil || facts.TokenFile(secret.(*corev1.Secret)) == "" {
		return nil, err // The probe shows whether it has others.
	}
	deployment, err := pair.Get(ctx, reader, facts.CAPINamespace, provider.Deployment, &appsv1.Deployment{})
	if token := facts.TokenFile(secret.(*corev1.Secret)); deployment != nil && !mounts(deployment.(*appsv1.Deployment), token) {
		return handover.Unfit(facts.ProviderManager(), "%s has no credentials that it can use: the Secret %s names the token file %s, which the Deployment %s does not mount. "+
			"Mount a service account token there, for an account that the role trusts", provider.Name, provider.Credentials, token, provider.Deployment), nil
	}
	return nil, err
}

func mounts(d *appsv1.Deployment, file string) bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return strings.HasPrefix(file+"/", strings.TrimSuffix(m.MountPath, "/")+"/")
		})
	})
}

// examineDrains goes by the token that Cluster API reaches the Nodes with. Its own word on that can be ten minutes old.
func examineDrains(ctx context.Context, reader client.Reader, reviewer client.Writer, facts *cluster.Facts) (*handover.Obstacle, error) {
	name := facts.Name + "-kubeconfig"
	secret := &corev1.Secret{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: facts.CAPINamespace, Name: name}, secret); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	config, err := clientcmd.Load(secret.Data["value"])
	if err != nil || len(config.AuthInfos) == 0 {
		//nolint:nilerr // The parser's error could quote the token.
		return handover.Unfit(mapi.CAPIManager, "Cluster API cannot reach the Nodes: the Secret %s is missing or holds no kubeconfig", name), nil
	}
	for _, user := range config.AuthInfos {
		if user.Token == "" {
			continue // OpenShift gives it none of another kind.
		}
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: user.Token}}
		if err := reviewer.Create(ctx, review); err != nil {
			return nil, err
		} else if !review.Status.Authenticated {
			return handover.Unfit(mapi.CAPIManager, "Cluster API cannot reach the Nodes: the API server does not accept the token in the Secret %s", name), nil
		}
		who := review.Status.User
		if denied, err := deniedRights(ctx, reviewer, who.Username, who.Groups); err != nil {
			return nil, err
		} else if len(denied) > 0 {
			return handover.Unfit(mapi.CAPIManager, "Cluster API could drain no Node, since %s may not %s: oc handover install --image REF grants that",
				who.Username, strings.Join(denied, ", ")), nil
		}
	}
	return nil, nil
}

// drainRights are those that Cluster API needs for a Machine's deletion.
var drainRights = []authorizationv1.ResourceAttributes{
	{Verb: "list", Resource: "pods"}, {Verb: "list", Resource: "persistentvolumes"}, {Verb: "create", Resource: "pods", Subresource: "eviction"},
	{Verb: "list", Resource: "namespaces"}, {Verb: "watch", Resource: "namespaces"}, {Verb: "delete", Resource: "nodes"},
	{Verb: "get", Group: "apps", Resource: "daemonsets"}, {Verb: "list", Group: "storage.k8s.io", Resource: "volumeattachments"},
	{Verb: "patch", Resource: "nodes"},
}

// deniedRights asks the API server about each right that a drain takes.
func deniedRights(ctx context.Context, reviewer client.Writer, user string, groups []string) (denied []string, err error) {
	for _, right := range drainRights {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: groups, ResourceAttributes: &right}}
		if err := reviewer.Create(ctx, review); err != nil {
			return nil, err
		} else if !review.Status.Allowed {
			denied = append(denied, right.Verb+" "+strings.Join(lo.Compact([]string{right.Resource, right.Subresource}), "/"))
		}
	}
	return denied, nil
}
