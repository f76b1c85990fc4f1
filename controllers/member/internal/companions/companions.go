// Package companions says what the companion of an exported Service looks like, and tells it from users' objects. It does no I/O.
//
// A companion is a NodePort Service over the same pods. Its traffic policy is Local, so a call to a node stays on that node.
package companions

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/rules/nodeports"
)

const (
	// annotationNodePorts holds the node ports that were chosen, so that an edit of them can be undone.
	annotationNodePorts = "networking.fleet.azure.com/chosen-node-ports"
	// annotationSource names the slice that a companion's slice is a copy of.
	annotationSource = "networking.fleet.azure.com/copy-of"

	// labelOfNoPod takes the place of a selector that is removed. Without any, Kubernetes would leave the companion's endpoints as they were.
	labelOfNoPod = "networking.fleet.azure.com/no-pod"

	kubernetesSliceManager = "endpointslice-controller.k8s.io"
)

// Key returns the key of a Service's companion.
func Key(service types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: service.Namespace, Name: names.Companion(service)}
}

// Of returns the exported Service for which we made a companion or a copy of a slice. The mark alone
// does not tell: users copy objects, and Kubernetes copies a companion's labels to its own slices.
func Of(object metav1.Object) (types.NamespacedName, bool) {
	name := cmp.Or(object.GetAnnotations()[netv1alpha1.LabelCompanionOf], object.GetLabels()[netv1alpha1.LabelCompanionOf])
	service := types.NamespacedName{Namespace: object.GetNamespace(), Name: name}
	if name == "" {
		return service, false
	}
	switch object := object.(type) {
	case *corev1.Service:
		return service, object.Name == names.Companion(service)
	case *discoveryv1.EndpointSlice:
		hasOurName := object.Name == names.CompanionSlice(service, object.Annotations[annotationSource], string(object.AddressType))
		return service, hasOurName || object.Labels[discoveryv1.LabelManagedBy] == netv1alpha1.CompanionSliceManager
	}
	return service, false
}

// IsOurs reports whether an object is a companion, or a slice that we copied to one.
func IsOurs(object metav1.Object) bool {
	_, ours := Of(object)
	return ours
}

// mark annotates as well as labels, so that the object is still known to be ours if its labels are edited.
func mark(object *metav1.ObjectMeta, service string, owner *corev1.Service) {
	metav1.SetMetaDataLabel(object, netv1alpha1.LabelCompanionOf, service)
	metav1.SetMetaDataAnnotation(object, netv1alpha1.LabelCompanionOf, service)
	// We delete what we make. The owner is for a cluster from which the agent was removed without leaving.
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: owner.Name, UID: owner.UID}}
}

// CanServe reports whether a Service can have a companion: one that is headless, or only a name, has no port to open.
func CanServe(service *corev1.Service) bool {
	return service.Spec.ClusterIP != corev1.ClusterIPNone && len(service.Spec.IPFamilies) > 0
}

// CanBecome reports whether a companion can be updated, rather than replaced, to stand beside a Service.
func CanBecome(companion, service *corev1.Service) bool {
	families := companion.Spec.IPFamilies
	return companion.Spec.ClusterIP != corev1.ClusterIPNone && (len(families) == 0 || families[0] == service.Spec.IPFamilies[0])
}

// Chosen returns the node ports that a companion, which may be nil, should keep.
func Chosen(companion *corev1.Service) nodeports.ByPort {
	chosen := nodeports.ByPort{}
	if companion == nil {
		return chosen
	}
	recorded, _ := nodeports.Parse(companion.Annotations[annotationNodePorts]) // If it was edited, the ports themselves count.
	maps.Copy(chosen, recorded)
	for _, port := range companion.Spec.Ports {
		if chosen[port.Port] == 0 && port.NodePort != 0 {
			chosen[port.Port] = port.NodePort
		}
	}
	return chosen
}

// Shape returns the companion that a Service should have. Existing may be nil. The API server chooses any node port that is not given.
func Shape(existing, service *corev1.Service, nodePorts nodeports.ByPort) *corev1.Service {
	key := Key(types.NamespacedName{Namespace: service.Namespace, Name: service.Name})
	companion := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if existing != nil {
		companion = existing.DeepCopy()
	}
	mark(&companion.ObjectMeta, service.Name, service)
	metav1.SetMetaDataAnnotation(&companion.ObjectMeta, annotationNodePorts, nodePorts.String())

	from, addresses, familyPolicy := service.Spec.DeepCopy(), companion.Spec.ClusterIPs, corev1.IPFamilyPolicySingleStack
	if len(from.IPFamilies) > 1 {
		familyPolicy = corev1.IPFamilyPolicyRequireDualStack
	}
	for i := range from.Ports {
		from.Ports[i].NodePort = nodePorts[from.Ports[i].Port]
	}
	if len(from.Selector) == 0 && len(companion.Spec.Selector) > 0 {
		from.Selector = map[string]string{labelOfNoPod: "true"}
	}
	// The API server's defaults are spelled out, so that an unchanged companion compares equal.
	companion.Spec = corev1.ServiceSpec{
		Type:                     corev1.ServiceTypeNodePort,
		ExternalTrafficPolicy:    corev1.ServiceExternalTrafficPolicyLocal,
		InternalTrafficPolicy:    new(corev1.ServiceInternalTrafficPolicyCluster),
		ClusterIP:                companion.Spec.ClusterIP,
		ClusterIPs:               addresses[:min(len(addresses), len(from.IPFamilies))],
		IPFamilies:               from.IPFamilies,
		IPFamilyPolicy:           &familyPolicy,
		Selector:                 from.Selector,
		Ports:                    from.Ports,
		PublishNotReadyAddresses: from.PublishNotReadyAddresses,
		SessionAffinity:          from.SessionAffinity,
		SessionAffinityConfig:    from.SessionAffinityConfig,
	}
	return companion
}

// NeedsCopy reports whether a companion would lack the endpoints of one of its Service's slices. Kubernetes
// gives it only those that the selector finds.
func NeedsCopy(companion *corev1.Service, slice *discoveryv1.EndpointSlice) bool {
	selectsPods := len(companion.Spec.Selector) > 0 && companion.Spec.Selector[labelOfNoPod] == ""
	followsSelector := selectsPods && slice.Labels[discoveryv1.LabelManagedBy] == kubernetesSliceManager
	return !followsSelector && slice.AddressType != discoveryv1.AddressTypeFQDN
}

// CopyName names the companion's copy of one of its Service's slices.
func CopyName(service types.NamespacedName, source *discoveryv1.EndpointSlice) string {
	return names.CompanionSlice(service, source.Name, string(source.AddressType))
}

// Copy returns the companion's copy of one of its Service's slices. Existing may be nil.
func Copy(existing *discoveryv1.EndpointSlice, companion *corev1.Service, source *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	service, _ := Of(companion)
	slice := &discoveryv1.EndpointSlice{AddressType: source.AddressType}
	if existing != nil {
		slice.ObjectMeta = *existing.ObjectMeta.DeepCopy()
	}
	slice.Namespace, slice.Name = service.Namespace, CopyName(service, source)
	mark(&slice.ObjectMeta, service.Name, companion)
	slice.Annotations[annotationSource] = source.Name
	slice.Labels[discoveryv1.LabelServiceName] = companion.Name
	slice.Labels[discoveryv1.LabelManagedBy] = netv1alpha1.CompanionSliceManager
	slice.Ports = slices.Clone(source.Ports)
	for _, endpoint := range source.Endpoints {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: endpoint.Addresses, Conditions: endpoint.Conditions, NodeName: endpoint.NodeName,
		})
	}
	return slice
}

// SameSlice compares a copy with what Copy made of it.
func SameSlice(a, b *discoveryv1.EndpointSlice) bool {
	same := equality.Semantic.DeepEqual
	return same(a.ObjectMeta, b.ObjectMeta) && same(a.Ports, b.Ports) && same(a.Endpoints, b.Endpoints)
}
