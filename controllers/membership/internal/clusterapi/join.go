package clusterapi

import (
	"cmp"
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	addonsv1alpha1 "github.com/fleetnet/fleetnet/apis/addons/v1alpha1"
	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/membership/internal/hubside"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// movedHeartbeatSeconds gives a member that has just moved here minutes to switch hubs, before it is taken for lost.
const movedHeartbeatSeconds = 60

// join makes a Cluster a member, or keeps it one. A mistake in the settings holds back a newcomer. A member keeps its
// last good settings, and its credential is renewed all the same.
func (r *memberReconciler) join(ctx context.Context, m *member) error {
	if !ptr.Deref(m.cluster.Status.Initialization.ControlPlaneInitialized, false) {
		return conditions.Problemf(addonsv1alpha1.ReasonWaitingForControlPlane, "the control plane is not initialized yet")
	}
	if m.isLeaving() || m.namespace != nil && !m.namespace.DeletionTimestamp.IsZero() {
		return conditions.Problemf(addonsv1alpha1.ReasonLeaving, "the namespace %s of the previous membership is still being deleted",
			m.namespace.Name)
	}

	var agents *manifests.Member
	placement, settingsErr := r.placement(ctx, m)
	m.unasked = m.unaskedEndpoints(placement.PodNetwork)
	declared := m.declaredNetwork()
	if settingsErr == nil {
		m.routable = new(m.podsRoutable(placement.PodNetwork, m.others))
		declared[memberstatus.AnnotationOverlay] = placement.PodNetwork.OverlayName()
		declared[netv1alpha1.AnnotationRegion] = m.region(placement)
		agents, settingsErr = m.agents(placement, r.Options)
	}
	if settingsErr != nil && !claimed(m.cluster) {
		return settingsErr
	}
	if settingsErr != nil && m.namespace != nil {
		delete(declared, netv1alpha1.AnnotationEndpoints) // The agents stay as they are.
	}
	admitErr := r.register(ctx, m, declared)
	if m.namespace == nil || !claimed(m.cluster) {
		return admitErr
	}
	if agents != nil {
		// The agents export what the hub has admitted, which is the last good setting if the new one was refused.
		agents.ExportNodes = memberstatus.ExportsNodes(m.namespace.Annotations)
	}
	if err := cmp.Or(r.sync(ctx, m, clusterv1beta1.ClusterStateJoin, agents), admitErr, settingsErr); err != nil {
		return err
	}
	if awaited := memberstatus.Awaited(m.reports, clusterv1beta1.ReasonAgentJoined); awaited != "" {
		return conditions.Problemf(addonsv1alpha1.ReasonWaitingForAgents,
			"waiting for %s to join; if this lasts, look at the pods in the member's namespace %s", awaited, manifests.MemberNamespace)
	}
	return r.checkHeartbeats(m)
}

// register records the claim on the Cluster, and the annotations on the member's Namespace, if nobody else has the name or
// the ranges. The claim comes first, so that there is never a Namespace that no finalizer will clean up.
func (r *memberReconciler) register(ctx context.Context, m *member, annotations map[string]string) error {
	if keepsSettings := len(annotations) == 0; m.namespace == nil && claimed(m.cluster) && (m.agentsRan() || keepsSettings) {
		// A member that has moved here starts from what the last hub accepted, even if its settings are wrong now.
		admitted := map[string]string{}
		for key, copied := range admittedAnnotations {
			admitted[key] = m.cluster.Annotations[copied]
		}
		if err := r.record(ctx, m, m.asAdmitted(), admitted); err != nil && keepsSettings {
			return err
		}
	}
	if m.namespace != nil && m.namespace.Annotations[annotationOrphanedSince] != "" {
		unmark := map[string]string{annotationOrphanedSince: "", netv1alpha1.AnnotationLeaving: ""}
		if err := r.hub.Annotate(ctx, m.namespace, unmark); err != nil {
			return err
		}
	}
	if m.namespace != nil && maps.Equal(m.namespace.Annotations, hubside.WithAnnotations(m.namespace.Annotations, annotations)) {
		return r.claim(ctx, m)
	}
	return r.record(ctx, m, m.selection, annotations)
}

func (r *memberReconciler) record(ctx context.Context, m *member, as selection, annotations map[string]string) error {
	r.hub.Admission.Lock()
	defer r.hub.Admission.Unlock()
	namespaces, err := hubside.MemberNamespaces(ctx, r.hub.Live)
	if err != nil {
		return err
	}
	if err := admit(as, m.others, namespaces); err != nil {
		return err
	}
	if err := r.claim(ctx, m); err != nil {
		return err
	}
	if m.namespace != nil {
		return r.hub.Annotate(ctx, m.namespace, annotations)
	}
	return r.createNamespace(ctx, m, annotations)
}

func (r *memberReconciler) createNamespace(ctx context.Context, m *member, annotations map[string]string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        names.MemberNamespace(m.name()),
		Annotations: hubside.WithAnnotations(map[string]string{memberstatus.AnnotationCluster: m.key().String()}, annotations),
	}}
	if err := r.hub.Live.Create(ctx, namespace); err != nil {
		return err
	}
	m.namespace = namespace
	return nil
}

func (r *memberReconciler) claim(ctx context.Context, m *member) error {
	claim := map[string]string{annotationMemberName: m.name()}
	if m.network != nil {
		claim[annotationNetwork] = m.network.Name
		if matches, _ := selects(m.network, m.cluster); matches {
			claim[annotationSelector] = metav1.FormatLabelSelector(&m.network.Spec.ClusterSelector)
		}
	}
	if claim[annotationHasEntry] = ""; m.overrides().Name != "" || m.lostItsEntry() {
		claim[annotationHasEntry] = "true"
	}
	if m.previous != nil {
		claim[addonsv1alpha1.AnnotationConfirmLeave] = "" // It is used up.
	}
	if m.namespace != nil {
		for key, copied := range admittedAnnotations {
			claim[copied] = m.namespace.Annotations[key]
		}
	}
	if len(m.reports.Status.AgentStatus) > 0 {
		claim[annotationAgentsRan] = "true"
	}
	return editMetadata(ctx, r.hub.Live, m.cluster, func() {
		controllerutil.AddFinalizer(m.cluster, addonsv1alpha1.Finalizer)
		m.cluster.Annotations = hubside.WithAnnotations(m.cluster.Annotations, claim)
	})
}

// sync brings the hub's side up to date, and then the member's. With nil for agents, it leaves them as they are.
func (r *memberReconciler) sync(ctx context.Context, m *member, state clusterv1beta1.ClusterState, agents *manifests.Member) error {
	hubErr := cmp.Or(r.setState(ctx, m, state), r.hub.Installer().Apply(ctx, manifests.Access(m.namespace.Name, false)...))
	if hubErr != nil {
		// New agents may need what was refused, but the running ones must not lose their token over it.
		agents = nil
	}
	return cmp.Or(hubErr, r.deliver(ctx, m, agents))
}

// setState patches, because the InternalMemberCluster has other writers.
func (r *memberReconciler) setState(ctx context.Context, m *member, state clusterv1beta1.ClusterState) error {
	before := m.reports.DeepCopy()
	m.reports.Spec = clusterv1beta1.InternalMemberClusterSpec{State: state, HeartbeatPeriodSeconds: m.heartbeatSeconds()}
	if justMoved := m.agentsRan() && len(m.reports.Status.AgentStatus) == 0; justMoved {
		m.reports.Spec.HeartbeatPeriodSeconds = max(m.heartbeatSeconds(), movedHeartbeatSeconds)
	}
	switch {
	case before.Name == "":
		m.reports.Namespace, m.reports.Name = m.namespace.Name, m.name()
		return r.hub.Live.Create(ctx, m.reports)
	case before.Spec != m.reports.Spec:
		return r.hub.Live.Patch(ctx, m.reports, client.MergeFrom(before))
	default:
		return nil
	}
}
