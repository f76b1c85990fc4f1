package clusterapi

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	addonsv1alpha1 "github.com/fleetnet/fleetnet/apis/addons/v1alpha1"
	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
)

func (r *rig) wantNodesExported(want bool) {
	r.t.Helper()
	r.reconcile()
	agent := &appsv1.Deployment{}
	r.must(r.remote.Get(r.t.Context(), agentKey("member-net"), agent))
	if args := agent.Spec.Template.Spec.Containers[0].Args; slices.Contains(args, "--default-endpoints=nodes") != want {
		r.t.Fatalf("want nodes exported: %t, but member-net has %q", want, args)
	}
}

// overlayMemberRig has a member that exports nodes, and shares its pod range with one that exports pods.
func overlayMemberRig(t *testing.T) *rig {
	r := newRig(t)
	r.must(r.hub.Create(t.Context(), new(namespaceOf("east", "", "10.244.0.0/16"))))
	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) {
		spec.Clusters[0].PodRanges, spec.Clusters[0].NodeRanges = []string{"10.244.0.0/16"}, []string{"10.1.0.0/24"}
	})
	r.wantReason(addonsv1alpha1.ReasonPodRangeConflict, "set defaultEndpoints to nodes")
	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) { spec.Agents.DefaultEndpoints = "nodes" })
	r.wantNodesExported(true)
	r.heartbeat(time.Now())
	r.wantReason(addonsv1alpha1.ReasonJoined, "")
	return r
}

func TestAMemberExportsNodesUntilItIsAskedNotTo(t *testing.T) {
	r := overlayMemberRig(t)
	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) { spec.Agents.DefaultEndpoints = "" })
	r.wantNodesExported(true)

	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) { spec.Clusters[0].DefaultEndpoints = "pods" })
	r.wantReason(addonsv1alpha1.ReasonPodRangeConflict, "of member east")
	r.wantNodesExported(true)

	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) { spec.Clusters[0].PodRanges = nil })
	r.wantNodesExported(false)
}

func TestTheNextHubStartsFromTheNodesThatWereAdmitted(t *testing.T) {
	r := overlayMemberRig(t)
	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) {
		spec.Agents.DefaultEndpoints, spec.Clusters[0].NodeRanges = "", []string{"10.0.0.0/8"}
	})
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: westNamespace}}
	r.must(r.hub.Delete(t.Context(), namespace))
	r.must(r.hub.Delete(t.Context(), &clusterv1beta1.InternalMemberCluster{ObjectMeta: bornAt(westNamespace, "west", 0)}))
	r.wantReason(addonsv1alpha1.ReasonPodRangeConflict, "node range 10.0.0.0/8 overlaps 10.244.0.0/16 of member east; correct the nodeRanges")
	r.wantNodesExported(true)
	r.must(r.hub.Get(t.Context(), client.ObjectKeyFromObject(namespace), namespace))
	if got := namespace.Annotations[netv1alpha1.AnnotationNodeRanges]; got != "10.1.0.0/24" {
		t.Errorf("the node ranges are %q", got)
	}
}

func TestAgentsThatCannotExportNodesAreNotAskedTo(t *testing.T) {
	r := joinedRig(t)
	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) {
		spec.Agents.Image.Tag, spec.Agents.DefaultEndpoints = "v0.1.0", "nodes"
	})
	r.wantReason(addonsv1alpha1.ReasonInvalidSettings, "cannot export nodes")
	r.editNetwork(func(spec *addonsv1alpha1.FleetNetworkSpec) { spec.Agents.DefaultEndpoints = "" })
	r.wantReason(addonsv1alpha1.ReasonJoined, "")
	r.wantNodesExported(false)
}

func TestOnlyANewcomerOnAnOverlayExportsNodesUnasked(t *testing.T) {
	for title, test := range map[string]struct {
		network podnetwork.Kind
		tag     string
		change  func(*member)
		want    string
	}{
		"Azure CNI":         {network: podnetwork.VNet, want: addonsv1alpha1.ReasonVNetAddresses},
		"an unknown":        {want: addonsv1alpha1.ReasonPodNetworkUnknown},
		"Azure CNI Overlay": {network: podnetwork.Overlay, want: addonsv1alpha1.ReasonExportsNodes},
		"kubenet":           {network: podnetwork.Kubenet, want: addonsv1alpha1.ReasonExportsNodes},
		"released agents":   {network: podnetwork.Overlay, tag: "v0.1.0", want: addonsv1alpha1.ReasonOverlayNetwork},
		"a member": {network: podnetwork.Overlay, want: addonsv1alpha1.ReasonOverlayNetwork,
			change: func(m *member) { m.namespace = new(namespaceOf("a", "x/a", "")) }},
		"a member that has moved here": {network: podnetwork.Overlay, want: addonsv1alpha1.ReasonOverlayNetwork,
			change: func(m *member) { m.cluster.Annotations[annotationAgentsRan] = "true" }},
		"pod ranges alone": {network: podnetwork.Overlay, want: addonsv1alpha1.ReasonNodeRangesMissing,
			change: func(m *member) { m.network.Spec.Clusters[0].PodRanges = []string{"10.244.0.0/16"} }},
	} {
		m := &member{selection: candidate("x", "a", 1), reports: &clusterv1beta1.InternalMemberCluster{}}
		if test.change != nil {
			test.change(m)
		}
		m.network.Spec.Agents.Image.Tag = test.tag
		m.unasked = m.unaskedEndpoints(test.network)
		if got := m.podsRoutable(test.network, nil).Reason; got != test.want {
			t.Errorf("%s: got %s, want %s", title, got, test.want)
		}
	}
}
