package clusterapi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	addonsv1alpha1 "github.com/fleetnet/fleetnet/apis/addons/v1alpha1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
)

// A Cluster's claim on its membership is in its finalizer and these annotations. They, unlike its status and its hub
// namespace, go along with clusterctl move.
const (
	annotationNetwork    = "networking.fleet.azure.com/fleet-network"
	annotationMemberName = "networking.fleet.azure.com/member-name"
	// annotationAgentsRan says that there may be something to clean up.
	annotationAgentsRan = "networking.fleet.azure.com/agents-ran"
	// These are what the hub last accepted, for the next hub to start from.
	annotationAdmittedNodeRanges = "networking.fleet.azure.com/admitted-node-ranges"
	annotationAdmittedEndpoints  = "networking.fleet.azure.com/admitted-endpoints"
	annotationAdmittedRanges     = "networking.fleet.azure.com/admitted-pod-ranges"
	annotationAdmittedRegion     = "networking.fleet.azure.com/admitted-region"
	// These two tell a mistake in the FleetNetwork from a decision about this Cluster: the selector that last matched it,
	// and whether it had an entry in spec.clusters.
	annotationSelector = "networking.fleet.azure.com/selected-by"
	annotationHasEntry = "networking.fleet.azure.com/has-entry"
)

// admittedAnnotations maps the annotations of a member's Namespace to their copies on its Cluster.
var admittedAnnotations = map[string]string{
	netv1alpha1.AnnotationPodRanges:  annotationAdmittedRanges,
	netv1alpha1.AnnotationNodeRanges: annotationAdmittedNodeRanges,
	netv1alpha1.AnnotationEndpoints:  annotationAdmittedEndpoints,
	netv1alpha1.AnnotationRegion:     annotationAdmittedRegion,
}

func claimed(cluster *clusterv1.Cluster) bool {
	return controllerutil.ContainsFinalizer(cluster, addonsv1alpha1.Finalizer)
}

// owner returns the Cluster that a member's Namespace was made for, or the zero key.
func owner(namespace *corev1.Namespace) client.ObjectKey {
	clusterNamespace, name, _ := strings.Cut(namespace.Annotations[memberstatus.AnnotationCluster], "/")
	return client.ObjectKey{Namespace: clusterNamespace, Name: name}
}

// selection is what the FleetNetworks want of one Cluster.
type selection struct {
	cluster *clusterv1.Cluster
	// network selects the Cluster or, failing that, is the one that it joined through. It may be nil.
	network  *addonsv1alpha1.FleetNetwork
	selected bool
	// previous is the FleetNetwork that the Cluster joined through, if it is about to pass to another.
	previous *addonsv1alpha1.FleetNetwork
	// unasked is what the member exports if network does not say. Only the Cluster's own reconcile knows it.
	unasked string
}

// selectionOf keeps a member with its FleetNetwork for as long as that selects it, and otherwise takes the oldest.
func selectionOf(cluster *clusterv1.Cluster, networks []*addonsv1alpha1.FleetNetwork) selection {
	result := selection{cluster: cluster}
	var selecting []*addonsv1alpha1.FleetNetwork
	for _, network := range networks {
		matches, err := selects(network, cluster)
		if network.Namespace == cluster.Namespace && claimed(cluster) && network.Name == cluster.Annotations[annotationNetwork] {
			// Neither a broken selector nor a move may be taken for deselection.
			if result.network = network; matches || err != nil || pausedOrMoved(network) {
				result.selected = true
				return result
			}
		}
		if matches {
			selecting = append(selecting, network)
		}
	}
	if len(selecting) > 0 {
		result.previous, result.network, result.selected = result.network, slices.MinFunc(selecting, byAge), true
	}
	return result
}

func selectionsOf(clusters []*clusterv1.Cluster, networks []*addonsv1alpha1.FleetNetwork) (all []selection) {
	for _, cluster := range clusters {
		all = append(all, selectionOf(cluster, networks))
	}
	return all
}

func (s selection) key() client.ObjectKey { return client.ObjectKeyFromObject(s.cluster) }

func selects(network *addonsv1alpha1.FleetNetwork, cluster *clusterv1.Cluster) (bool, error) {
	if network.Namespace != cluster.Namespace || !network.DeletionTimestamp.IsZero() {
		return false, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&network.Spec.ClusterSelector)
	return err == nil && selector.Matches(labels.Set(cluster.Labels)), err
}

func byAge[T client.Object](a, b T) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(client.ObjectKeyFromObject(a).String(), client.ObjectKeyFromObject(b).String()))
}

// pausedOrMoved reports whether an object is paused, or is being deleted only because it has moved to another hub.
func pausedOrMoved(object client.Object) bool {
	_, moved := object.GetAnnotations()[clusterctlv1.DeleteForMoveAnnotation]
	return moved || annotations.HasPaused(object)
}

func (s selection) paused() bool {
	return annotations.IsPaused(s.cluster, s.cluster) || pausedOrMoved(s.cluster) || s.network != nil && pausedOrMoved(s.network)
}

// spec is empty for a member whose FleetNetwork has gone.
func (s selection) spec() addonsv1alpha1.FleetNetworkSpec {
	if s.network == nil {
		return addonsv1alpha1.FleetNetworkSpec{}
	}
	return s.network.Spec
}

func (s selection) overrides() addonsv1alpha1.ClusterSettings {
	for _, settings := range s.spec().Clusters {
		if settings.Name == s.cluster.Name {
			return settings
		}
	}
	return addonsv1alpha1.ClusterSettings{}
}

func (s selection) wantedName() string {
	return cmp.Or(s.overrides().MemberName, s.cluster.Name)
}

// name is the member's name, which stays until it has left.
func (s selection) name() string {
	if recorded := s.cluster.Annotations[annotationMemberName]; recorded != "" && claimed(s.cluster) {
		return recorded
	}
	return s.wantedName()
}

// wanted reports whether the Cluster should be a member under its present name.
func (s selection) wanted() bool {
	return s.selected && s.cluster.DeletionTimestamp.IsZero() && s.name() == s.wantedName()
}

// asAdmitted returns the selection with the ranges and the endpoints that a member was last admitted with, and no other settings.
func (s selection) asAdmitted() selection {
	admitted := s.cluster.Annotations
	settings := addonsv1alpha1.ClusterSettings{
		Name: s.cluster.Name, MemberName: s.name(), DefaultEndpoints: admitted[annotationAdmittedEndpoints],
		PodRanges: []string{admitted[annotationAdmittedRanges]}, NodeRanges: []string{admitted[annotationAdmittedNodeRanges]},
	}
	network := &addonsv1alpha1.FleetNetwork{Spec: addonsv1alpha1.FleetNetworkSpec{Clusters: []addonsv1alpha1.ClusterSettings{settings}}}
	return selection{cluster: s.cluster, network: network, selected: true}
}

func (s selection) leaveConfirmed() bool {
	confirms := func(object client.Object) bool {
		yes, _ := strconv.ParseBool(strings.TrimSpace(object.GetAnnotations()[addonsv1alpha1.AnnotationConfirmLeave]))
		return yes
	}
	joinedThrough := cmp.Or(s.previous, s.network)
	return !s.cluster.DeletionTimestamp.IsZero() || confirms(s.cluster) || joinedThrough != nil && confirms(joinedThrough)
}
