package exports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/companions"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
	"github.com/fleetnet/fleetnet/internal/rules/policy"
	"github.com/fleetnet/fleetnet/internal/text"
	"github.com/fleetnet/fleetnet/internal/trafficmanager"
)

const keepsLastGood = "an export that is already served keeps its last good value"

func validCondition(key types.NamespacedName, problem *conditions.Problem) metav1.Condition {
	if problem != nil {
		return conditions.FromProblem(netv1alpha1.ConditionValid, metav1.ConditionFalse, *problem)
	}
	return conditions.True(netv1alpha1.ConditionValid, netv1alpha1.ReasonServiceIsValid, fmt.Sprintf("Service %s can be exported", key))
}

func ineligible(key types.NamespacedName, why string) *conditions.Problem {
	return conditions.Problemf(netv1alpha1.ReasonServiceIneligible, "Service %s cannot be exported: %s", key, why)
}

// checkService returns a problem only where there is nothing to export.
func checkService(key types.NamespacedName, service *corev1.Service) *conditions.Problem {
	switch {
	case service == nil || service.DeletionTimestamp != nil:
		return conditions.Problemf(netv1alpha1.ReasonServiceNotFound,
			"there is no Service %s; create it, or name the ServiceExport after the Service", key)
	case imports.IsOurs(service):
		return ineligible(key, "it carries an import, whose endpoints are other clusters'")
	case companions.IsOurs(service):
		return ineligible(key, "it is the companion of another export")
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return ineligible(key, "it is of type ExternalName, and so has no endpoints")
	}
	return nil
}

// checkProperties returns why the hub would refuse an export, or nil.
func checkProperties(spec *netv1alpha1.InternalServiceExportSpec) *conditions.Problem {
	if len(spec.Ports) > merge.MaxPorts {
		why := fmt.Sprintf("it has %d ports, and the limit is %d; %s", len(spec.Ports), merge.MaxPorts, keepsLastGood)
		return ineligible(spec.ServiceReference.Key(), why)
	}
	if refusal := admission.Properties(spec.ServiceProperties); refusal != nil {
		return conditions.Problemf(refusal.Reason, "%s; %s", refusal.Message, keepsLastGood)
	}
	return nil
}

// withLastGood takes as little from the last good spec as makes this one good. The policy always stays this one's.
func withLastGood(spec netv1alpha1.InternalServiceExportSpec, good netv1alpha1.ServiceProperties) *netv1alpha1.InternalServiceExportSpec {
	spec.ExportedLabels, spec.ExportedAnnotations = good.ExportedLabels, good.ExportedAnnotations
	if checkProperties(&spec) != nil {
		good.Affinity, good.MinReady = spec.Affinity, spec.MinReady
		spec.ServiceProperties = good
	}
	return &spec
}

func withoutMetadata(spec netv1alpha1.InternalServiceExportSpec) *netv1alpha1.InternalServiceExportSpec {
	spec.ExportedLabels, spec.ExportedAnnotations = nil, nil
	return &spec
}

func joinProblems(problems []conditions.Problem) *conditions.Problem {
	if len(problems) == 0 {
		return nil
	}
	reason, messages := netv1alpha1.ReasonInvalidAnnotation, []string{}
	for _, problem := range problems {
		messages = append(messages, problem.Message)
		if problem.Reason == netv1alpha1.ReasonInvalidWeightAnnotation {
			reason = netv1alpha1.ReasonInvalidWeightAnnotation
		}
	}
	return &conditions.Problem{Reason: reason, Message: strings.Join(append(messages, keepsLastGood), "; ")}
}

func portsOf(service *corev1.Service) (ports []netv1alpha1.ServicePort) {
	for _, port := range service.Spec.Ports {
		ports = append(ports, netv1alpha1.ServicePort{Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port})
	}
	return ports
}

func policyOf(spec *netv1alpha1.InternalServiceExportSpec) policy.Policy {
	if spec == nil {
		return policy.Policy{}
	}
	return policy.Policy{ExportPolicy: spec.Policy, Affinity: spec.Affinity, MinReady: spec.MinReady, Endpoints: endpointKindOf(spec)}
}

func endpointKindOf(spec *netv1alpha1.InternalServiceExportSpec) netv1alpha1.EndpointKind {
	return cmp.Or(spec.Endpoints, netv1alpha1.EndpointsPods)
}

func isHeadless(service *corev1.Service) bool { return service.Spec.ClusterIP == corev1.ClusterIPNone }

func specOf(in Input, standard *mcsv1beta1.ServiceExport, p policy.Policy) *netv1alpha1.InternalServiceExportSpec {
	service := in.Service
	spec := &netv1alpha1.InternalServiceExportSpec{
		ServiceReference: netv1alpha1.ServiceReference{ObjectReference: records.Reference(in.Member, "Service", in.Key)},
		Standard:         standard != nil,
		Policy:           p.ExportPolicy,
		Exposure:         exposureOf(service),
		ServiceProperties: netv1alpha1.ServiceProperties{
			Type:                  netv1alpha1.ClusterSetIP,
			Ports:                 portsOf(service),
			SessionAffinity:       service.Spec.SessionAffinity,
			SessionAffinityConfig: service.Spec.SessionAffinityConfig,
			IPFamilies:            service.Spec.IPFamilies,
			InternalTrafficPolicy: ptr.Deref(service.Spec.InternalTrafficPolicy, ""),
			TrafficDistribution:   ptr.Deref(service.Spec.TrafficDistribution, ""),
			Affinity:              p.Affinity,
			MinReady:              p.MinReady,
		},
	}
	spec.ServiceReference.UID = service.UID
	if trafficmanager.FrontendRequested(in.Record) {
		spec.Frontend = frontendOf(service)
	}
	if isHeadless(service) {
		spec.Type = netv1alpha1.Headless
	}
	if p.Endpoints == netv1alpha1.EndpointsNodes {
		spec.Endpoints = p.Endpoints // For pods it stays empty, as an older hub would leave it.
	}
	if standard != nil {
		spec.ExportedLabels, spec.ExportedAnnotations = standard.Spec.ExportedLabels, standard.Spec.ExportedAnnotations
	}
	return spec
}

// ReadsAnnotation reports whether an export depends on an annotation of its Service. The cache drops all others.
func ReadsAnnotation(key string) bool {
	return key == names.AzureInternal || key == trafficmanager.AnnotationResourceGroup || slices.Contains(names.SourceAnnotations, key)
}

func frontendOf(service *corev1.Service) netv1alpha1.Frontend {
	// No group has a longer name, and the hub would refuse the whole record over one.
	const maxGroupName = 90
	group := []rune(strings.TrimSpace(service.Annotations[trafficmanager.AnnotationResourceGroup]))
	frontend := netv1alpha1.Frontend{ServiceType: service.Spec.Type, ResourceGroup: string(group[:min(len(group), maxGroupName)])}
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 && service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		frontend.Address = ingress[0].IP
	}
	return frontend
}

func exposureOf(service *corev1.Service) netv1alpha1.Exposure {
	sources := slices.Clone(service.Spec.LoadBalancerSourceRanges)
	for _, key := range names.SourceAnnotations {
		sources = append(sources, text.List(service.Annotations[key])...)
	}
	admitsAll := slices.ContainsFunc(sources, func(source string) bool {
		return strings.HasSuffix(strings.TrimSpace(source), "/0") || strings.EqualFold(source, "Internet")
	})
	return netv1alpha1.Exposure{
		Internal:         strings.EqualFold(strings.TrimSpace(service.Annotations[names.AzureInternal]), "true"),
		SourceRestricted: len(sources) > 0 && !admitsAll,
	}
}

func (e Export) sliceSpec(source types.NamespacedName, addressType discoveryv1.AddressType) *netv1alpha1.EndpointSliceSpec {
	return &netv1alpha1.EndpointSliceSpec{
		AddressType:            addressType,
		EndpointSliceReference: records.Reference(e.Member, "EndpointSlice", source),
		OwnerServiceReference:  netv1alpha1.OwnerServiceReference{Namespace: e.Key.Namespace, Name: e.Key.Name, NamespacedName: e.Key.String()},
	}
}

// PodEndpoints returns what is published of one of the Service's slices.
func (e Export) PodEndpoints(slice *discoveryv1.EndpointSlice) *netv1alpha1.EndpointSliceSpec {
	spec := e.sliceSpec(types.NamespacedName{Namespace: slice.Namespace, Name: slice.Name}, slice.AddressType)
	spec.Endpoints = make([]netv1alpha1.Endpoint, len(slice.Endpoints))
	for i, endpoint := range slice.Endpoints {
		spec.Endpoints[i] = netv1alpha1.Endpoint{
			Addresses: endpoint.Addresses, Conditions: records.RecodeConditions(endpoint.Conditions),
			Hostname: ptr.Deref(endpoint.Hostname, ""), NodeName: ptr.Deref(endpoint.NodeName, ""), Zone: ptr.Deref(endpoint.Zone, ""),
		}
	}
	for _, port := range slice.Ports {
		// kube-proxy, too, passes over a port without a number.
		if number := ptr.Deref(port.Port, 0); number > 0 {
			protocol := ptr.Deref(port.Protocol, corev1.ProtocolTCP)
			spec.Ports = append(spec.Ports, netv1alpha1.EndpointPort{Name: ptr.Deref(port.Name, ""), Protocol: protocol, Port: number})
		}
	}
	if len(spec.Ports) > merge.MaxPorts {
		// The Service has too many, and its export keeps those that it last had.
		spec.Ports = slices.DeleteFunc(spec.Ports, func(port netv1alpha1.EndpointPort) bool {
			return !slices.ContainsFunc(e.Ports, func(exported netv1alpha1.ServicePort) bool { return exported.Name == port.Name })
		})
	}
	return spec
}
