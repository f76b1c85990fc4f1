package clusterapi

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	addonsv1alpha1 "github.com/fleetnet/fleetnet/apis/addons/v1alpha1"
	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/membership/internal/hubside"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

const (
	abandonedLimit = 20
	// leaveRetry stands in for the back-off of an error, which could overshoot the deadline.
	leaveRetry = 5 * time.Second
)

func (m *member) agentsRan() bool {
	return m.cluster.Annotations[annotationAgentsRan] != "" || len(m.reports.Status.AgentStatus) > 0
}

func (m *member) isLeaving() bool {
	return m.namespace != nil && !memberstatus.LeaveStarted(m.namespace).IsZero()
}

// leaveDeadline is for a member that is leaving.
func (m *member) leaveDeadline() time.Time {
	return memberstatus.LeaveStarted(m.namespace).Add(m.leaveTimeout())
}

// destroyed reports whether Cluster API has deleted the cluster itself, and the agents with it. A cluster that it
// only adopted may outlive its objects, and then still answers.
func (r *memberReconciler) destroyed(ctx context.Context, m *member) bool {
	deleting := meta.FindStatusCondition(m.cluster.Status.Conditions, clusterv1.ClusterDeletingCondition)
	if deleting == nil || deleting.Reason != clusterv1.ClusterDeletingDeletionCompletedReason {
		return false
	}
	remote, err := r.connections.GetUncachedClient(ctx, m.key())
	if errors.Is(err, clustercache.ErrClusterNotConnected) {
		hasTried := r.connections.GetHealthCheckingState(ctx, m.key()).ConsecutiveFailures > 0
		return hasTried
	}
	return err != nil || client.IgnoreNotFound(remote.Get(ctx, credentialKey, &corev1.Secret{})) != nil
}

// leave withdraws the member's endpoints at once, and gives its agents until a deadline to clean up. Once begun it is
// finished, even if the Cluster is selected again.
func (r *memberReconciler) leave(ctx context.Context, m *member) error {
	if err := r.startLeaving(ctx, m); err != nil {
		return err
	}
	destroyed := r.destroyed(ctx, m)
	// Without a namespace the agents cannot be told.
	started, canWait := time.Now(), false
	if m.namespace != nil && m.namespace.DeletionTimestamp.IsZero() {
		started = memberstatus.LeaveStarted(m.namespace)
		if canWait = m.agentsRan() && !destroyed && time.Now().Before(m.leaveDeadline()); canWait {
			m.requeueBy(m.leaveDeadline())
		}
		if err := r.setState(ctx, m, clusterv1beta1.ClusterStateLeave); err != nil {
			return err
		}
	}

	awaited := memberstatus.Awaited(m.reports, clusterv1beta1.ReasonAgentLeft)
	switch {
	case destroyed && (awaited == "" || !m.mayOwnLoadBalancers(started)):
		// All that the agents had made has gone with the cluster.
	case awaited != "" && canWait:
		// After a move the agents have yet to get this hub's credential. Failing that, the deadline ends the wait.
		if err := r.sync(ctx, m, clusterv1beta1.ClusterStateLeave, nil); err != nil {
			ctrl.LoggerFrom(ctx).V(1).Info("Could not deliver the credential to a leaving member", "error", err.Error())
			m.requeueBy(time.Now().Add(leaveRetry))
		}
		return conditions.Problemf(addonsv1alpha1.ReasonLeaving, "waiting for %s to clean up; the hub finishes alone at %s",
			awaited, hubside.Timestamp(m.leaveDeadline()))
	case awaited != "" && m.agentsRan():
		// The agents stay installed: should the member join again, they take over what they made.
		if err := r.abandon(ctx, m, started, awaited); err != nil {
			return err
		}
	case m.namespace != nil:
		if err := r.uninstall(ctx, m); err != nil && canWait && m.cluster.DeletionTimestamp.IsZero() {
			m.requeueBy(time.Now().Add(leaveRetry))
			return conditions.Problemf(addonsv1alpha1.ReasonLeaving, "the agents have cleaned up, but could not be removed: %v", err)
		} else if err != nil {
			r.warn(m, "AgentsNotRemoved", "Leave", "any agents that were installed remain: "+err.Error())
		}
	}
	return r.release(ctx, m)
}

// startLeaving makes a Namespace for a member that has none because it has only just moved here.
func (r *memberReconciler) startLeaving(ctx context.Context, m *member) error {
	marks := map[string]string{memberstatus.AnnotationLeaveStarted: hubside.Timestamp(time.Now()), netv1alpha1.AnnotationLeaving: "true"}
	switch {
	case m.namespace == nil && m.agentsRan():
		if err := r.createNamespace(ctx, m, marks); !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err) {
			return err
		}
	case m.namespace != nil && !m.isLeaving():
		return r.hub.Annotate(ctx, m.namespace, marks)
	}
	return nil
}

func (r *memberReconciler) uninstall(ctx context.Context, m *member) error {
	remote, err := r.connect(ctx, m)
	if err != nil {
		return err
	}
	// What is installed there may be another member's.
	if _, err := r.heldToken(ctx, m, remote.Client); err != nil {
		return err
	}
	credential := manifests.Credential(manifests.MemberNamespace, manifests.HubAddress{}, "")
	return remote.Delete(ctx, slices.Concat(manifests.MemberInventory(manifests.MemberNamespace), credential)...)
}

// abandon reports what may remain where it outlasts the Cluster: in the log, in an event and on the FleetNetwork.
func (r *memberReconciler) abandon(ctx context.Context, m *member, started time.Time, awaited string) error {
	problem := memberstatus.Abandoned(m.name(), awaited)
	record := addonsv1alpha1.AbandonedMember{Cluster: m.cluster.Name, Name: m.name(), Time: metav1.NewTime(started), Message: problem.Message}
	ctrl.LoggerFrom(ctx).Info("Finishing a leave without the member", "message", record.Message)
	conditions.Warn(r.events, m.cluster, "Leave", problem)
	isSame := func(known addonsv1alpha1.AbandonedMember) bool {
		return known.Name == record.Name && known.Time.Equal(&record.Time)
	}
	if m.network == nil || slices.ContainsFunc(m.network.Status.Abandoned, isSame) {
		return nil
	}
	before, all := m.network.DeepCopy(), append(m.network.Status.Abandoned, record)
	m.network.Status.Abandoned = all[max(len(all)-abandonedLimit, 0):]
	return client.IgnoreNotFound(r.hub.Live.Status().Patch(ctx, m.network, hubside.IfUnchanged(before)))
}

// release revokes the credential and drops the claim, after which the namespace is removed as an orphan. The holds go
// before the claim, since the provider may be uninstalled as soon as no Cluster has one.
func (r *memberReconciler) release(ctx context.Context, m *member) error {
	if err := r.releaseHolds(ctx, m.key()); err != nil {
		return err
	}
	if m.namespace != nil {
		if err := r.hub.Revoke(ctx, m.namespace.Name); err != nil {
			return err
		}
	}
	ctrl.LoggerFrom(ctx).Info("The member has left", "member", m.name())
	return client.IgnoreNotFound(editMetadata(ctx, r.hub.Live, m.cluster, func() {
		controllerutil.RemoveFinalizer(m.cluster, addonsv1alpha1.Finalizer)
		for _, key := range []string{
			annotationNetwork, annotationMemberName, annotationAgentsRan,
			annotationSelector, annotationHasEntry, addonsv1alpha1.AnnotationConfirmLeave,
		} {
			delete(m.cluster.Annotations, key)
		}
		for _, key := range admittedAnnotations {
			delete(m.cluster.Annotations, key)
		}
	}))
}
