package importslices

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
)

// Gather reads an import's sources from the member's stores.
func Gather(ctx context.Context, member *state.Cluster, i state.Import) (Sources, error) {
	self := member.Link.Member()
	delivered, err := ownRecords(ctx, member, i.Import)
	if err != nil {
		return Sources{}, err
	}
	if i.Answered {
		for _, record := range i.Hub.SliceImports.Find(records.SliceImportsByService, i.Key.String()) {
			if record.Spec.EndpointSliceReference.ClusterID != self && !isWithdrawn(record) {
				delivered = append(delivered, record)
			}
		}
	}
	return NewSources(i.Import, self, delivered, member.Clock.Now()), nil
}

// ownRecords returns this cluster's own part of a service as the hub would hand
// it back. So an import follows its own pods whatever becomes of the hub.
func ownRecords(ctx context.Context, member *state.Cluster, i imports.Import) (own []*netv1alpha1.EndpointSliceImport, _ error) {
	self := member.Link.Member()
	admitted := hubrecovery.IndexOfCluster(i.Service, self)
	if admitted < 0 {
		return nil, nil
	}
	export := member.Export(i.Key)
	if export.Spec == nil && !export.NoLastGoodSpec {
		return nil, nil
	}
	ranges := admission.ParsePodRanges(i.Service.Clusters[admitted].PodRanges)
	ports := export.Ports
	if !export.HubHasPorts() {
		ports = withImportedNumbers(i, self, ports)
	}
	for _, slice := range member.OwnSlices(i.Key) {
		spec, err := member.SliceSpec(ctx, slice, export)
		if err != nil {
			return nil, err
		}
		if spec == nil {
			continue
		}
		if served, _ := admission.Slice(self, ranges, ports, *spec); served != nil {
			name := names.SliceImport(self, names.Record(client.ObjectKeyFromObject(slice)))
			own = append(own, &netv1alpha1.EndpointSliceImport{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: *served})
		}
	}
	return own, nil
}

// withImportedNumbers keeps a port that this cluster's pods serve at the number that the
// import has. A new number reaches the derived Service only through the hub.
func withImportedNumbers(i imports.Import, self string, exported []netv1alpha1.ServicePort) []netv1alpha1.ServicePort {
	served := sets.New[string]()
	for _, slice := range i.Slices {
		if imports.SourceOf(slice) == self {
			for _, port := range slice.Ports {
				served.Insert(portName(port))
			}
		}
	}
	ports := slices.Clone(exported)
	for n, port := range ports {
		for _, imported := range i.Service.Ports {
			if imported.Name == port.Name && imported.Protocol == port.Protocol && served.Has(merge.PortName(i.Service.Ports, imported)) {
				ports[n].Port = imported.Port
			}
		}
	}
	return ports
}
