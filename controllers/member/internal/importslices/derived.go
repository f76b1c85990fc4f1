package importslices

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

// PlanDerived returns the writes for the derived Service. Slices that get no calls are written too, but hidden:
// load balancers read them, and they let this cluster fail over while the hub is away.
func (s Sources) PlanDerived() Plan {
	var wanted []*discoveryv1.EndpointSlice
	roles := NewRoles(s.Service, s.Importer, s.ByRecord)
	for _, sources := range []map[string]Source{s.ByRecord, s.own.nodes} {
		for record, source := range sources {
			if source.Cluster == s.Importer {
				source.onlyFor = s.own.audienceOf(source)
			}
			for role, part := range roles.Split(source) {
				wanted = append(wanted, derivedSlice(s.Import, record, part, role))
			}
		}
	}
	return s.Diff(Target{Service: s.Target.Name, Slices: s.Slices}, wanted)
}

func derivedSlice(i imports.Import, record string, s Source, role netv1alpha1.Traffic) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   i.Key.Namespace,
			Name:        names.ImportedSlice(i.Key.Name, s.Cluster, record, string(s.AddressType), role),
			Annotations: map[string]string{imports.AnnotationRecord: record, netv1alpha1.LabelSourceCluster: s.Cluster},
			Labels: map[string]string{
				discoveryv1.LabelManagedBy:     netv1alpha1.EndpointSliceManager,
				mcsv1beta1.LabelSourceCluster:  s.Cluster,
				netv1alpha1.LabelSourceCluster: s.Cluster,
				netv1alpha1.LabelTraffic:       string(role),
			},
		},
		AddressType: s.AddressType, Ports: s.Ports, Endpoints: s.Endpoints,
	}
	imports.Mark(&slice.ObjectMeta, i.Key.Name)
	if role == netv1alpha1.TrafficDrained && hasWeight(i.Service, s.Cluster) {
		slice.Labels[netv1alpha1.LabelDraining] = "true"
	}
	s.Describe(&slice.ObjectMeta)
	if s.onlyFor != "" {
		slice.Labels[netv1alpha1.LabelOnlyFor] = string(s.onlyFor)
	}
	if role != netv1alpha1.TrafficActive || s.onlyFor == netv1alpha1.AudienceLoadBalancer {
		slice.Labels[discoveryv1.LabelServiceName] = names.HiddenService(i.Key)
		return slice
	}
	slice.Labels[discoveryv1.LabelServiceName] = i.Target.Name
	if i.Service.Type == netv1alpha1.Headless {
		slice.Labels[corev1.IsHeadlessService] = ""
	}
	if i.Service.Standard {
		slice.Labels[mcsv1beta1.LabelServiceName] = i.Key.Name
	}
	return slice
}

func hasWeight(service netv1alpha1.MergedService, exporter string) bool {
	n := hubrecovery.IndexOfCluster(service, exporter)
	return n >= 0 && !service.Clusters[n].Drained
}
