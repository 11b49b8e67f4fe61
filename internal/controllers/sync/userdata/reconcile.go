package userdata

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/process/secrets"
)

type reconciler struct {
	client     client.Client
	secrets    *secrets.Cache
	events     events.EventRecorder
	mapi, capi side
	users      []user
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	err := r.reconcile(ctx, request.Name)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ctrl.Result{}, nil // The watch is about to bring the newer Secret.
	}
	return ctrl.Result{}, err
}

func (r *reconciler) reconcile(ctx context.Context, name string) error {
	// Metadata decides whether there is work, so that the content of unrelated Secrets is never read.
	inMAPI, mapiErr := r.metadata(ctx, r.mapi, name)
	inCAPI, capiErr := r.metadata(ctx, r.capi, name)
	if err := errors.Join(mapiErr, capiErr); err != nil {
		return err
	}
	_, mapiIsCopy := r.capi.markOn(inMAPI)
	_, capiIsCopy := r.mapi.markOn(inCAPI)
	mapiIsOriginal, capiIsOriginal := inMAPI != nil && !mapiIsCopy, inCAPI != nil && !capiIsCopy

	// With two originals there is nothing of ours. With none, a copy is all that Machines have left to launch with.
	if mapiIsOriginal == capiIsOriginal {
		return nil
	}
	from, to, existing := r.mapi, r.capi, inCAPI
	if capiIsOriginal {
		from, to, existing = r.capi, r.mapi, inMAPI
	}

	switch named, err := r.isNamed(ctx, name); {
	case err != nil:
		return err
	case named:
		return r.copy(ctx, name, from, to)
	case existing != nil:
		ctrl.LoggerFrom(ctx).Info("Deleting a copy of user data that nothing names", "secret", client.ObjectKeyFromObject(existing))
		return client.IgnoreNotFound(r.client.Delete(ctx, existing, client.Preconditions{UID: &existing.UID, ResourceVersion: &existing.ResourceVersion}))
	}
	return nil
}

// metadata returns a Secret without its content, or nil.
func (r *reconciler) metadata(ctx context.Context, s side, name string) (*corev1.Secret, error) {
	found := secrets.Metadata()
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, found); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &corev1.Secret{ObjectMeta: found.ObjectMeta}, nil
}

func (r *reconciler) isNamed(ctx context.Context, name string) (bool, error) {
	for _, u := range r.users {
		list := u.list.DeepCopyObject().(client.ObjectList)
		if err := r.client.List(ctx, list, client.InNamespace(u.namespace), client.MatchingFields{secretIndex: name}, client.Limit(1)); err != nil {
			return false, err
		}
		if meta.LenList(list) > 0 {
			return true, nil
		}
	}
	return false, nil
}

func (r *reconciler) copy(ctx context.Context, name string, from, to side) error {
	original, err := r.secrets.Get(ctx, client.ObjectKey{Namespace: from.namespace, Name: name})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	key := client.ObjectKey{Namespace: to.namespace, Name: name}
	log := ctrl.LoggerFrom(ctx).WithValues("from", client.ObjectKeyFromObject(original), "to", key)
	userData, found := from.userData(original)
	if !found {
		log.Info("Not copying a Secret that holds no user data", "key", from.key)
		return nil
	}

	stored, err := r.secrets.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		created := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: name}}
		to.fill(created, from, userData)
		log.Info("Copying user data")
		return r.client.Create(ctx, created)
	} else if err != nil {
		return err
	}

	// The content may be newer than the metadata that led here.
	mark, isCopy := from.markOn(stored)
	updated := stored.DeepCopy()
	to.fill(updated, from, userData)
	if !isCopy || equality.Semantic.DeepEqual(stored, updated) {
		return nil
	}
	log.Info("Updating a copy of user data")
	if err := r.client.Update(ctx, updated); err != nil {
		return fmt.Errorf("updating Secret %s: %w", key, err)
	}
	if held := digestOf(stored.Data[to.key]); held != mark.Digest && held != digestOf(userData) {
		r.events.Eventf(original, updated, corev1.EventTypeWarning, "EditUndone", "CopyUserData",
			"An edit to the copy %s was undone. Edit this Secret instead, or remove the annotation %s to take the copy over", key, CopyAnnotation)
	}
	return nil
}
