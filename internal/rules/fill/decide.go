package fill

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Import is a fleet service as this cluster has it.
type Import struct {
	netv1alpha1.MergedService

	// Decided is true if the hub has answered in full. Withheld is true if an exporter does not allow this cluster.
	Decided, Withheld bool
	HasReadyPod       bool
}

func (i Import) isExported() bool { return len(i.Clusters) > 0 }

func (i Import) exportedBy(cluster string) bool {
	return hubrecovery.IndexOfCluster(i.MergedService, cluster) >= 0
}

// Input is a Service and what this cluster knows of the fleet.
type Input struct {
	Service *corev1.Service
	// Last is what was in force.
	Last Settings
	// Requested is the import that [Requested] names, and Former that of Last. They are usually the same.
	Requested, Former Import
	// Members is nil until the hub has said who they are.
	Members map[string]hubrecovery.State
}

// Decide returns what is to be in force. A mistake changes nothing that it could take endpoints away from, or add any to.
func Decide(in Input) Status {
	service := in.Service
	status := Status{Observed: digest(service)}
	name := read(&status, service, netv1alpha1.AnnotationImport, func(value string) (string, error) {
		return ParseImport(value, service.Namespace)
	})
	clusters := read(&status, service, netv1alpha1.AnnotationImportClusters, ParseClusters)
	switch {
	case !name.isSet:
		status.report(netv1alpha1.ReasonInvalidAnnotation, "annotation %s does nothing without %s; add that, or remove it",
			netv1alpha1.AnnotationImportClusters, netv1alpha1.AnnotationImport)
		return status
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		status.report(netv1alpha1.ReasonServiceIneligible, "a Service of type ExternalName has no endpoints to fill; change its type to ClusterIP")
		return status
	}

	imported := in.Requested
	switch {
	case !name.readable:
		status.Import, imported = in.Last.Import, in.Former
		status.chooseClusters(in, imported, clusters)
	case name.value != in.Last.Import && status.keepsFormer(in, name.value):
		// The clusters that are named now are meant for the other import.
		status.Import, status.Clusters, imported = in.Last.Import, in.Last.Clusters, in.Former
	default:
		status.Import = name.value
		status.checkExported(name.value, imported, "")
		status.chooseClusters(in, imported, clusters)
	}
	if status.Import == "" {
		return status
	}

	var lastPorts []Port
	if status.Import == in.Last.Import {
		lastPorts = in.Last.Ports
	}
	status.matchPorts(service, imported.Ports, lastPorts)
	status.checkReachable(service, imported)
	return status
}

// keepsFormer holds back a change to another import while that would take the Service's endpoints away.
func (s *Status) keepsFormer(in Input, name string) bool {
	if formerMayServe := in.Last.Import != "" && (in.Former.isExported() || !in.Former.Decided); !formerMayServe {
		return false
	}
	meanwhile := ". Until then the Service keeps the endpoints of " + in.Last.Import
	switch requested := in.Requested; {
	case !requested.isExported():
		s.checkExported(name, requested, meanwhile)
	case len(in.Service.Spec.Ports) > 0 && !matchesAny(in.Service, requested.Ports):
		s.report(netv1alpha1.ReasonPortNotFound, "no port of the Service matches one of %s, which has %s; give them the same names%s",
			name, describeAll(requested.Ports), meanwhile)
	case in.Former.HasReadyPod && !requested.HasReadyPod:
		s.report(netv1alpha1.ReasonNoEndpoints, "%s has no ready pod in any cluster; start one%s", name, meanwhile)
	default:
		return false
	}
	return true
}

func (s *Status) checkExported(name string, imported Import, meanwhile string) {
	switch {
	case imported.isExported() || !imported.Decided:
	case imported.Withheld:
		s.report(netv1alpha1.ReasonNotAConsumer, "%s is exported, but not to this cluster; add it to the exporter's %s annotation%s",
			name, netv1alpha1.AnnotationConsumers, meanwhile)
	default:
		s.report(netv1alpha1.ReasonNotExported, "no cluster exports %s from this namespace; export it, or correct annotation %s%s",
			name, netv1alpha1.AnnotationImport, meanwhile)
	}
}

func (s *Status) chooseClusters(in Input, imported Import, named annotation[[]string]) {
	hasLastGood := in.Last.Import != ""
	if !named.readable {
		if s.Clusters = in.Last.Clusters; !hasLastGood {
			s.Import = "" // All exporters would be more than was asked for.
		}
		return
	}

	unknown := slices.DeleteFunc(slices.Clone(named.value), func(cluster string) bool {
		state, isListed := in.Members[cluster]
		return imported.exportedBy(cluster) || isListed && state != hubrecovery.Left
	})
	// A member that has left since it was named must not hold up other changes to the list.
	mayBeTypo := slices.ContainsFunc(unknown, func(cluster string) bool { return !slices.Contains(in.Last.Clusters, cluster) })
	outcome := ""
	if s.Clusters = named.value; mayBeTypo && hasLastGood {
		s.Clusters, outcome = in.Last.Clusters, ". Until then the Service keeps the clusters that it had"
	}
	switch {
	case len(unknown) > 0 && in.Members != nil:
		s.report(netv1alpha1.ReasonUnknownCluster, "annotation %s names %s, and the fleet has no such member; correct it%s",
			netv1alpha1.AnnotationImportClusters, text.Few(unknown, 5), outcome)
	case imported.isExported() && len(s.Clusters) > 0 && !slices.ContainsFunc(s.Clusters, imported.exportedBy):
		s.report(netv1alpha1.ReasonNotExported, "%s is not exported to this cluster by %s; export it there, or change annotation %s",
			s.Import, text.Few(s.Clusters, 5), netv1alpha1.AnnotationImportClusters)
	}
}

// checkReachable reports what keeps kube-proxy from using the endpoints.
func (s *Status) checkReachable(service *corev1.Service, imported Import) {
	hasFamily := func(family corev1.IPFamily) bool { return slices.Contains(service.Spec.IPFamilies, family) }
	if len(imported.IPFamilies) > 0 && !slices.ContainsFunc(imported.IPFamilies, hasFamily) {
		s.report(netv1alpha1.ReasonIPFamilyNotSupported, "the Service has the IP families %v, and %s has %v; give the Service one of those",
			service.Spec.IPFamilies, s.Import, imported.IPFamilies)
	}
	const onCallersNode = "%s is Local, so kube-proxy sends no such call to another cluster's pods; set it to Cluster"
	if ptr.Deref(service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal {
		s.report(netv1alpha1.ReasonLocalTrafficPolicy, onCallersNode, "internalTrafficPolicy")
	}
	if service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		s.report(netv1alpha1.ReasonLocalTrafficPolicy, onCallersNode, "externalTrafficPolicy")
	}
}
