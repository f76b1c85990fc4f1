package importslices

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

// randomImport has three synced exporters that differ in ports, policy and readiness.
func randomImport(random *rand.Rand) (i imports.Import, delivered []*netv1alpha1.EndpointSliceImport) {
	i.Key.Name, i.Decided, i.Recovery.Members = "web", true, map[string]hubrecovery.State{}
	i.Target = imports.Target(i.Key)
	i.Service.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	i.Service.Ports = []netv1alpha1.ServicePort{{Name: "a", Port: 1}, {Name: "b", Port: 2}}
	i.Service.Affinity = []netv1alpha1.Affinity{"", "Local", "Remote"}[random.IntN(3)]
	for n := range 3 {
		name := fmt.Sprint("member-", n)
		i.Recovery.Members[name] = hubrecovery.Synced
		exporter := netv1alpha1.ClusterStatus{Cluster: name, Priority: random.Int32N(2), Stale: random.IntN(5) == 0}
		i.Service.Clusters = append(i.Service.Clusters, exporter)

		record := &netv1alpha1.EndpointSliceImport{}
		record.Name, record.Spec.EndpointSliceReference.ClusterID, record.Spec.AddressType = name, name, discoveryv1.AddressTypeIPv4
		record.Spec.Endpoints = []netv1alpha1.Endpoint{{Addresses: []string{fmt.Sprint("10.0.0.", n)}}}
		record.Spec.Endpoints[0].Conditions.Ready = new(random.IntN(3) > 0)
		for _, port := range i.Service.Ports {
			if random.IntN(3) > 0 {
				record.Spec.Ports = append(record.Spec.Ports, netv1alpha1.EndpointPort{Name: port.Name, ServicePort: port.Port, Port: 8080})
			}
		}
		delivered = append(delivered, record)
	}
	return i, delivered
}

type cluster map[string]*discoveryv1.EndpointSlice

// served returns the ports on which kube-proxy has a ready endpoint.
func (c cluster) served() sets.Set[string] {
	ports, derived := sets.New[string](), names.DerivedService(types.NamespacedName{Name: "web"})
	for _, slice := range c {
		for _, port := range slice.Ports {
			if slice.Labels[discoveryv1.LabelServiceName] == derived && hasReady(slice.Endpoints) {
				ports.Insert(*port.Name)
			}
		}
	}
	return ports
}

// converge applies plans until none is left, each stage in a random order, and returns the ports that were served throughout.
func (c cluster) converge(t *testing.T, random *rand.Rand) sets.Set[string] {
	i, delivered := randomImport(random)
	throughout := c.served()
	for range 4 {
		i.Slices = slices.Collect(maps.Values(c))
		p := NewSources(i, "member-0", delivered, time.Time{}).PlanDerived()
		if len(p.create)+len(p.widen)+len(p.update)+len(p.remove) == 0 {
			return throughout
		}
		first, second := p.create, []*discoveryv1.EndpointSlice(nil)
		for _, u := range p.widen {
			first = append(first, u.slice)
		}
		for _, u := range p.update {
			second = append(second, u.slice)
		}
		for _, stage := range [][]*discoveryv1.EndpointSlice{first, second} {
			for _, n := range random.Perm(len(stage)) {
				c[stage[n].Name] = stage[n]
				throughout = throughout.Intersection(c.served())
			}
		}
		for _, r := range p.remove {
			delete(c, r.slice.Name)
			throughout = throughout.Intersection(c.served())
		}
	}
	t.Fatal("the plans do not come to an end")
	return nil
}

func TestAPortThatIsServedBeforeAndAfterIsServedThroughout(t *testing.T) {
	for seed := range uint64(100) {
		random, c := rand.New(rand.NewPCG(seed, 0)), cluster{}
		for step := range 30 {
			before := c.served()
			if throughout := c.converge(t, random); !throughout.IsSuperset(before.Intersection(c.served())) {
				t.Fatalf("seed %d, step %d: %v were served before and %v after, but only %v throughout", seed, step, before, c.served(), throughout)
			}
		}
	}
}

func TestTheLastReadySliceStaysUntilTheHubHasSynced(t *testing.T) {
	var i imports.Import
	i.Target = imports.Target(i.Key)
	i.Service.IPFamilies, i.Service.Ports = []corev1.IPFamily{corev1.IPv4Protocol}, []netv1alpha1.ServicePort{{Name: "a", Port: 1}}
	i.Service.Clusters = []netv1alpha1.ClusterStatus{{Cluster: "withdrawn"}, {Cluster: "away", Stale: true}}
	i.Recovery.Members = map[string]hubrecovery.State{"withdrawn": hubrecovery.Synced, "away": hubrecovery.Syncing}
	pods := []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}}
	last := Source{Cluster: "withdrawn", AddressType: discoveryv1.AddressTypeIPv4, Endpoints: pods}
	i.Slices = []*discoveryv1.EndpointSlice{derivedSlice(i, "record", last, netv1alpha1.TrafficActive)}

	for decided, want := range map[bool]int{false: 0, true: 1} {
		i.Decided = decided
		if got := len(NewSources(i, "importer", nil, time.Time{}).PlanDerived().remove); got != want {
			t.Errorf("with decided %t, %d slices are removed, want %d", decided, got, want)
		}
	}
}

func TestOnlyTheRecordsThatCannotBeWrittenAreKept(t *testing.T) {
	const held, fromHub = "10.0.0.1", "10.0.0.2"
	for name, test := range map[string]struct {
		unpublished, undelivered hubrecovery.Record
		hubHasSlice              bool
		want                     string
	}{
		"the exporter cannot write the slice":               {unpublished: hubrecovery.Slice("record"), hubHasSlice: true, want: held},
		"the hub cannot copy it":                            {undelivered: hubrecovery.Slice("record"), want: held},
		"the answer has come before the export's slices":    {unpublished: hubrecovery.Export, want: held},
		"the export cannot be written, but the slice can":   {unpublished: hubrecovery.Export, hubHasSlice: true, want: fromHub},
		"another slice cannot be written":                   {unpublished: hubrecovery.Slice("other"), hubHasSlice: true, want: fromHub},
		"it is withdrawn while a change to the export lags": {unpublished: hubrecovery.Change},
	} {
		var i imports.Import
		i.Key.Name, i.Decided = "web", true
		i.Target = imports.Target(i.Key)
		i.Service.Type, i.Service.Clusters = netv1alpha1.Headless, []netv1alpha1.ClusterStatus{{Cluster: "a"}}
		unpublished, undelivered := hubrecovery.Records{}, hubrecovery.Records{}
		unpublished.Add(i.Key, test.unpublished)
		undelivered.Add(i.Key, test.undelivered)
		i.Recovery.View = hubrecovery.View{
			Members:     map[string]hubrecovery.State{"a": hubrecovery.Synced},
			Unpublished: map[string]hubrecovery.Records{"a": unpublished}, Undelivered: []hubrecovery.Failure{{Records: undelivered}},
		}
		last := Source{Cluster: "a", AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{held}}}}
		i.Slices = []*discoveryv1.EndpointSlice{derivedSlice(i, "record", last, netv1alpha1.TrafficActive)}
		var delivered []*netv1alpha1.EndpointSliceImport
		if test.hubHasSlice {
			record := &netv1alpha1.EndpointSliceImport{}
			record.Name, record.Spec.EndpointSliceReference.ClusterID, record.Spec.AddressType = "record", "a", discoveryv1.AddressTypeIPv4
			record.Spec.Endpoints = []netv1alpha1.Endpoint{{Addresses: []string{fromHub}}}
			delivered = append(delivered, record)
		}

		got, p := held, NewSources(i, "importer", delivered, time.Time{}).PlanDerived()
		if updates := slices.Concat(p.widen, p.update); len(updates) > 0 {
			got = updates[0].slice.Endpoints[0].Addresses[0]
		} else if len(p.remove) > 0 {
			got = ""
		}
		if got != test.want {
			t.Errorf("%s: the import has %q, want %q", name, got, test.want)
		}
	}
}

func TestAStaleSliceOutlastsAFailedUpdateOnlyIfNoOtherPodAnswers(t *testing.T) {
	for livePods, wantRemovals := range map[[2]string]int{{"10.0.0.2", "10.0.0.3"}: 1, {"10.0.0.3", "10.0.0.4"}: 0} {
		var i imports.Import
		i.Key.Name, i.Decided = "web", true
		i.Target = imports.Target(i.Key)
		i.Service.Type, i.Service.Clusters = netv1alpha1.Headless, []netv1alpha1.ClusterStatus{{Cluster: "stale", Stale: true}, {Cluster: "live"}}
		i.Recovery.Members = map[string]hubrecovery.State{"stale": hubrecovery.Synced, "live": hubrecovery.Synced}
		recordOf := func(cluster string, pods ...string) *netv1alpha1.EndpointSliceImport {
			record := &netv1alpha1.EndpointSliceImport{}
			record.Name, record.Spec.EndpointSliceReference.ClusterID, record.Spec.AddressType = cluster, cluster, discoveryv1.AddressTypeIPv4
			for _, pod := range pods {
				record.Spec.Endpoints = append(record.Spec.Endpoints, netv1alpha1.Endpoint{Addresses: []string{pod}})
			}
			return record
		}
		for _, record := range []*netv1alpha1.EndpointSliceImport{recordOf("stale", "10.0.0.1"), recordOf("live", "10.0.0.2")} {
			i.Slices = append(i.Slices, derivedSlice(i, record.Name, fromRecord(i.Service, record), netv1alpha1.TrafficActive))
		}

		delivered := []*netv1alpha1.EndpointSliceImport{recordOf("stale", "10.0.0.1"), recordOf("live", livePods[:]...)}
		p := NewSources(i, "importer", delivered, time.Time{}).PlanDerived()
		var refused []*discoveryv1.EndpointSlice
		for _, u := range p.widen {
			refused = append(refused, u.slice)
		}
		if got := len(p.removalsDespite(refused)); got != wantRemovals {
			t.Errorf("with the live pods %v unwritten, %d slices are removed, want %d", livePods, got, wantRemovals)
		}
	}
}
