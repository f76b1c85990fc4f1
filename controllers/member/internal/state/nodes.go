package state

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/companions"
	"github.com/fleetnet/fleetnet/controllers/member/internal/exports"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/kube/store"
	"github.com/fleetnet/fleetnet/internal/rules/overlap"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch

// Indexes by the "namespace/name" of an exported Service.
var (
	companionSlices = store.Index[*discoveryv1.EndpointSlice]{Name: "companion", Value: func(slice *discoveryv1.EndpointSlice) string {
		return indexValue(companions.Of(slice))
	}}
	nodeRecords = store.Index[*netv1alpha1.EndpointSliceExport]{Name: "nodes", Value: func(record *netv1alpha1.EndpointSliceExport) string {
		return indexValue(record.Spec.OwnerServiceReference.Key(), exports.IsNodeRecord(record))
	}}
)

// openPorts holds what the companion controller has last made of each export's node ports.
type openPorts struct {
	byService   sync.Map // Service key to exports.NodePorts.
	subscribers []func(types.NamespacedName)
}

// trimNode keeps so little that a node's heartbeats and images change nothing.
func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: identity(node.ObjectMeta), Spec: corev1.NodeSpec{PodCIDRs: node.Spec.PodCIDRs}}
	for _, key := range []string{corev1.LabelTopologyZone, overlap.LabelPodSubnet} {
		if value := node.Labels[key]; value != "" {
			metav1.SetMetaDataLabel(&trimmed.ObjectMeta, key, value)
		}
	}
	isNotInternal := func(address corev1.NodeAddress) bool { return address.Type != corev1.NodeInternalIP }
	trimmed.Status.Addresses = slices.DeleteFunc(node.Status.Addresses, isNotInternal)
	if exports.IsDead(node) {
		trimmed.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
	}
	*node = trimmed
}

// sameAddressing takes nodes that may be nil.
func sameAddressing(a, b *corev1.Node) bool {
	same := equality.Semantic.DeepEqual
	return a != nil && b != nil && same(a.Labels, b.Labels) && same(a.Spec, b.Spec) && same(a.Status.Addresses, b.Status.Addresses)
}

// Companion returns the NodePort Service that we have made for one of this cluster's own, or nil.
func (c *Cluster) Companion(service types.NamespacedName) *corev1.Service {
	if companion := c.Services.Get(companions.Key(service)); companion != nil && companions.IsOurs(companion) {
		return companion
	}
	return nil
}

// CompanionSlices returns the copies of a Service's slices that we have made for its companion.
func (c *Cluster) CompanionSlices(service types.NamespacedName) []*discoveryv1.EndpointSlice {
	return c.Slices.Find(companionSlices, service.String())
}

// ServicesWithCompanions lists, with repeats, the Services for which we have made a companion or a copy of a slice.
func (c *Cluster) ServicesWithCompanions() []types.NamespacedName {
	return append(companionsIn(c.Services), companionsIn(c.Slices)...)
}

func companionsIn[T store.Object](objects *store.Store[T]) (services []types.NamespacedName) {
	for _, object := range objects.All() {
		if service, ok := companions.Of(object); ok {
			services = append(services, service)
		}
	}
	return services
}

// NodePorts returns the node ports at which a Service can be called.
func (c *Cluster) NodePorts(service types.NamespacedName) exports.NodePorts {
	if open, ok := c.openPorts.byService.Load(service); ok {
		return open.(exports.NodePorts)
	}
	return exports.NodePortsOf(c.Companion(service))
}

// SetNodePorts decides what NodePorts returns. So a companion that is put right at once is never withdrawn, and a new one can be held back.
func (c *Cluster) SetNodePorts(service types.NamespacedName, open exports.NodePorts) {
	if former, known := c.openPorts.byService.Swap(service, open); !known || !equality.Semantic.DeepEqual(former, open) {
		c.nodePortsChanged(service)
	}
}

// ForgetNodePorts is for a Service that has no companion any more.
func (c *Cluster) ForgetNodePorts(service types.NamespacedName) {
	if _, known := c.openPorts.byService.LoadAndDelete(service); known {
		c.nodePortsChanged(service)
	}
}

func (c *Cluster) nodePortsChanged(service types.NamespacedName) {
	for _, notify := range c.openPorts.subscribers {
		notify(service)
	}
}

// NodeRecords returns the records of nodes that the hub has for one of this cluster's Services.
func (h *Hub) NodeRecords(service types.NamespacedName) []*netv1alpha1.EndpointSliceExport {
	return h.SliceExports.Find(nodeRecords, service.String())
}

// Publishing returns the kinds of endpoint that an export should have now.
func (c *Cluster) Publishing(export Export) exports.Publishing {
	have := exports.Published{NodePortsOpen: c.NodePorts(export.Key).AreOpen(), OnOverlay: len(c.network.survey.Overlay) > 0}
	// This runs for each change to an exported slice, and most exports have nothing to do with nodes.
	if hub := c.Hub(); hub != nil && (export.WantsNodes() || export.ShowsSwitch() || len(hub.NodeRecords(export.Key)) > 0) {
		have.Records = hub.SliceExports.Find(records.SliceExportsByService, export.Key.String())
		have.ServiceHasSomeSlices = len(c.OwnSlices(export.Key)) > 0
	}
	return export.Publishing(have)
}

// NodeSpecs is the source of the nodes that an export publishes, for the hub and for this cluster's own load balancers.
func (c *Cluster) NodeSpecs(ctx context.Context, export Export) ([]*netv1alpha1.EndpointSliceSpec, *conditions.Problem, error) {
	own, err := c.OwnEndpoints(ctx, export.Key)
	if err != nil {
		return nil, nil, err
	}
	specs, problem := export.NodeEndpoints(c.NodePorts(export.Key), own, func(name string) *corev1.Node {
		return c.Nodes.Get(types.NamespacedName{Name: name})
	})
	return specs, problem, nil
}

// OnNodeChange calls f for each Service with a companion, when a change to a node may give NodeSpecs a new answer.
func (c *Cluster) OnNodeChange(f func(types.NamespacedName)) {
	c.Nodes.Subscribe(func(old, current *corev1.Node) {
		if sameAddressing(old, current) && exports.IsDead(old) == exports.IsDead(current) {
			return
		}
		for service := range c.openPorts.byService.Range {
			f(service.(types.NamespacedName))
		}
	})
}

// onPublishingChange calls f for each service for which Publishing may have a new answer, although Export has none.
func (c *Cluster) onPublishingChange(f func(types.NamespacedName)) {
	c.openPorts.subscribers = append(c.openPorts.subscribers, f)
	c.OnHub(func(hub *Hub) {
		hub.SliceExports.Subscribe(func(old, current *netv1alpha1.EndpointSliceExport) {
			if old != nil && current != nil {
				return
			}
			record := cmp.Or(current, old)
			service := record.Spec.OwnerServiceReference.Key()
			if _, usesNodes := c.openPorts.byService.Load(service); usesNodes || exports.IsNodeRecord(record) || len(hub.NodeRecords(service)) > 0 {
				f(service)
			}
		})
	})
}
