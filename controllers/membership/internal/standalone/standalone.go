// Package standalone serves the members that an administrator made by creating an InternalMemberCluster. It puts their
// credential into their hub namespace, from where the administrator copies it once; the member then renews it itself.
package standalone

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/membership/internal/hubside"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/fleet/hubtoken"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// workers is how many members with stalled writes it takes to delay the others.
const workers = 16

// Options are the settings of members that an administrator made.
type Options struct {
	TokenLifetime, LeaveTimeout time.Duration
}

type memberCluster = clusterv1beta1.InternalMemberCluster

type reconciler struct {
	Options
	hub    *hubside.Hub
	events events.EventRecorder
	issuer issuer
}

// Setup adds the controller, which is keyed by the member's hub namespace.
func Setup(mgr ctrl.Manager, hub *hubside.Hub, options Options) error {
	r := &reconciler{Options: options, hub: hub, events: mgr.GetEventRecorder(hubside.InstallerName)}
	one := func(_ context.Context, namespace string) []ctrl.Request {
		return hubside.Requests(client.ObjectKey{Name: namespace})
	}
	toAll := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) (requests []ctrl.Request) {
		namespaces, err := hubside.MemberNamespaces(ctx, hub.Cache)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Could not list the members")
		}
		for _, namespace := range namespaces {
			if namespace.Annotations[memberstatus.AnnotationCluster] == "" {
				requests = append(requests, one(ctx, namespace.Name)...)
			}
		}
		return requests
	})
	b := ctrl.NewControllerManagedBy(mgr).Named("standalone-member").WithOptions(hubside.ControllerOptions(workers))
	return hubside.Watch(b, one, toAll).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	name, isMember := names.Member(request.Name)
	namespace := &corev1.Namespace{}
	err := r.hub.Live.Get(ctx, request.NamespacedName, namespace)
	if isStandalone := isMember && namespace.Annotations[memberstatus.AnnotationCluster] == ""; err != nil || !isStandalone {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if kubeFleet, err := memberstatus.OnKubeFleetHub(r.hub.Live.RESTMapper()); kubeFleet || err != nil {
		return ctrl.Result{}, err
	}
	member := &memberCluster{}
	if err := r.hub.Live.Get(ctx, client.ObjectKey{Namespace: namespace.Name, Name: name}, member); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}

	switch {
	case member.Name == "" || !namespace.DeletionTimestamp.IsZero():
		return ctrl.Result{}, r.evict(ctx, namespace)
	case member.Spec.State == clusterv1beta1.ClusterStateLeave:
		return r.leave(ctx, namespace, member)
	default:
		return r.join(ctx, namespace, member)
	}
}

// reasonHeldBack is the reason of a mistake in a watched object, which retrying does not mend.
const reasonHeldBack = "HeldBack"

// join records on the Namespace whatever keeps the member from an up-to-date credential.
func (r *reconciler) join(ctx context.Context, namespace *corev1.Namespace, member *memberCluster) (ctrl.Result, error) {
	if memberstatus.HasToken(namespace) {
		r.warnOfRanges(ctx, namespace, member)
	}
	renewAt, err := r.grant(ctx, namespace)
	if err == nil {
		return hubside.RequeueAt(renewAt), r.hub.Annotate(ctx, namespace, map[string]string{memberstatus.AnnotationHeldBack: ""})
	}
	why := conditions.EventNote(err.Error())
	if namespace.Annotations[memberstatus.AnnotationHeldBack] != why {
		conditions.Warn(r.events, member, "Join", conditions.Problem{Reason: reasonHeldBack, Message: why})
	}
	recordErr := r.hub.Annotate(ctx, namespace, map[string]string{memberstatus.AnnotationHeldBack: why})
	if _, isProblem := errors.AsType[*conditions.Problem](err); isProblem {
		return ctrl.Result{}, recordErr
	}
	return ctrl.Result{}, errors.Join(err, recordErr)
}

// grant gives the member its rights and its credential, and returns when to look at that again.
func (r *reconciler) grant(ctx context.Context, namespace *corev1.Namespace) (renewAt time.Time, err error) {
	installer, secret := r.hub.Installer(), &corev1.Secret{}
	address, addressErr := r.hub.Address(ctx)
	if addressErr != nil {
		addressErr = conditions.Problemf(reasonHeldBack, "%v", addressErr)
	}
	// A member that has a token goes on working with it, so its rights are kept up to date whatever else is wrong.
	if !memberstatus.HasToken(namespace) {
		if err := cmp.Or(addressErr, r.admitRanges(ctx, namespace)); err != nil {
			return renewAt, err
		}
	}
	if err := errors.Join(
		r.hub.Annotate(ctx, namespace, map[string]string{memberstatus.AnnotationLeaveStarted: ""}),
		installer.Apply(ctx, manifests.Access(namespace.Name, true)...),
		client.IgnoreNotFound(r.hub.Live.Get(ctx, client.ObjectKey{Namespace: namespace.Name, Name: manifests.CredentialSecret}, secret)),
	); err != nil || addressErr != nil {
		return renewAt, cmp.Or(err, addressErr)
	}
	token, renewAt, err := r.token(ctx, namespace, string(secret.Data[hubtoken.KeyToken]))
	if err != nil {
		return renewAt, err
	}
	// This comes first, so that whoever sees the credential also sees the state of the recovery token.
	issued, _ := hubtoken.Parse(token) // The hub's own token.
	recheckAt, recordErr := r.keepRecoveryToken(ctx, namespace, issued)
	if !recheckAt.IsZero() && recheckAt.Before(renewAt) {
		renewAt = recheckAt
	}
	return renewAt, errors.Join(recordErr, installer.Apply(ctx, manifests.Credential(namespace.Name, address, token)...))
}

// token checks a newcomer's ranges again under the lock, because its first token is what admits them.
func (r *reconciler) token(ctx context.Context, namespace *corev1.Namespace, held string) (string, time.Time, error) {
	token, err := hubtoken.Parse(held)
	isOwn := err == nil && token.Account == client.ObjectKey{Namespace: namespace.Name, Name: manifests.MemberAccount}
	if isOwn && r.issuer.changedSince(ctx, r.hub.Live, token, r.TokenLifetime) {
		held = ""
	}
	if !memberstatus.HasToken(namespace) {
		r.hub.Admission.Lock()
		defer r.hub.Admission.Unlock()
		if err := r.admitRanges(ctx, namespace); err != nil {
			return "", time.Time{}, err
		}
	}
	return r.hub.Token(ctx, namespace, held, hubside.TokenPolicy{Lifetime: r.TokenLifetime})
}

func (r *reconciler) admitRanges(ctx context.Context, namespace *corev1.Namespace) error {
	others, err := hubside.MemberNamespaces(ctx, r.hub.Live)
	if err != nil {
		return err
	}
	return checkRanges(namespace, others)
}

// warnOfRanges holds nobody back: of two members that overlap, the hub cannot tell which one was edited.
func (r *reconciler) warnOfRanges(ctx context.Context, namespace *corev1.Namespace, member *memberCluster) {
	others, _ := hubside.MemberNamespaces(ctx, r.hub.Cache) // The cache fails only at shutdown.
	admitted := slices.DeleteFunc(others, func(other corev1.Namespace) bool { return !memberstatus.HasToken(&other) })
	if err := checkRanges(namespace, admitted); err != nil {
		conditions.Warn(r.events, member, "Join", conditions.Problem{Reason: "InvalidPodRanges", Message: err.Error()})
	}
}

// checkRanges refuses ranges that overlap those of a member that was admitted, or made, earlier.
func checkRanges(namespace *corev1.Namespace, others []corev1.Namespace) error {
	ranges, err := memberstatus.ExclusiveRanges(namespace.Annotations)
	if err != nil {
		return conditions.Problemf(reasonHeldBack, "%v", err)
	}
	earlier := slices.DeleteFunc(others, func(other corev1.Namespace) bool {
		admitted := memberstatus.HasToken(&other) || other.Annotations[memberstatus.AnnotationCluster] != ""
		return !admitted && !other.CreationTimestamp.Before(&namespace.CreationTimestamp)
	})
	if overlap := ranges.FirstOverlap(namespace.Name, earlier); overlap != nil {
		return conditions.Problemf(reasonHeldBack, "%s", overlap.WithRemedy(memberstatus.RangeSettings{
			PodRanges: "the annotation " + netv1alpha1.AnnotationPodRanges, NodeRanges: "the annotation " + netv1alpha1.AnnotationNodeRanges,
			ExportNodes: "make that the member's default, and say so with the annotation " + netv1alpha1.AnnotationEndpoints + "=nodes",
		}))
	}
	return nil
}

// leave lets the agents use their credential until they have cleaned up, or the deadline has passed.
func (r *reconciler) leave(ctx context.Context, namespace *corev1.Namespace, member *memberCluster) (ctrl.Result, error) {
	if memberstatus.LeaveStarted(namespace).IsZero() {
		started := map[string]string{memberstatus.AnnotationLeaveStarted: hubside.Timestamp(time.Now())}
		if err := r.hub.Annotate(ctx, namespace, started); err != nil {
			return ctrl.Result{}, err
		}
	}
	if awaited := memberstatus.Awaited(member, clusterv1beta1.ReasonAgentLeft); awaited != "" && memberstatus.HasToken(namespace) {
		if deadline := memberstatus.LeaveStarted(namespace).Add(r.LeaveTimeout); time.Now().Before(deadline) {
			return hubside.RequeueAt(deadline), nil
		}
		conditions.Warn(r.events, member, "Leave", memberstatus.Abandoned(member.Name, awaited))
	}
	return ctrl.Result{}, r.evict(ctx, namespace)
}

// evict leaves the Namespace and the InternalMemberCluster, which are the administrator's.
func (r *reconciler) evict(ctx context.Context, namespace *corev1.Namespace) error {
	if err := r.hub.Revoke(ctx, namespace.Name); err != nil || !memberstatus.HasToken(namespace) {
		return err
	}
	if err := r.hub.DeleteRecords(ctx, namespace.Name); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Revoked the member's credential")
	return client.IgnoreNotFound(r.hub.Annotate(ctx, namespace, memberstatus.NoToken()))
}
