package importslices

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
)

func TestPodsThatASwitchPublishesTwiceCountOnce(t *testing.T) {
	service := netv1alpha1.MergedService{Clusters: []netv1alpha1.ClusterStatus{{Cluster: "east"}, {Cluster: "standby", Priority: 1}}}
	service.IPFamilies, service.MinReady = []corev1.IPFamily{corev1.IPv4Protocol}, 3
	source := func(cluster string, endpoints int) Source {
		return Source{
			Cluster: cluster, AddressType: discoveryv1.AddressTypeIPv4,
			Ports: make([]discoveryv1.EndpointPort, 1), Endpoints: make([]discoveryv1.Endpoint, endpoints),
		}
	}
	for pods, want := range map[int]netv1alpha1.Traffic{2: netv1alpha1.TrafficActive, 3: netv1alpha1.TrafficStandby} {
		node, standby := source("east", 1), source("standby", 1)
		node.nodes, node.podsBehind = true, pods
		roles := NewRoles(service, "here", map[string]Source{"pods": source("east", pods), "nodes": node, "standby": standby})
		if _, has := roles.Split(standby)[want]; !has {
			t.Errorf("with %d pods, the standby is not %s", pods, want)
		}
	}
}

// The hub lets the former endpoints go once it has written the new, which is before its view stops naming them as undelivered.
func TestTheFormerEndpointsOfASwitchStayWhileAnEmptyCopyStandsInForTheNew(t *testing.T) {
	var i imports.Import
	i.Key.Name, i.Decided, i.Recovery.Members = "web", true, map[string]hubrecovery.State{"east": hubrecovery.Synced}
	i.Target, i.Service.Clusters = imports.Target(i.Key), []netv1alpha1.ClusterStatus{{Cluster: "east"}}
	i.Service.IPFamilies, i.Service.Ports = []corev1.IPFamily{corev1.IPv4Protocol}, []netv1alpha1.ServicePort{{Name: "http", Port: 80}}
	record := func(name string, endpoints int) *netv1alpha1.EndpointSliceImport {
		r := &netv1alpha1.EndpointSliceImport{}
		r.Name, r.Spec.Nodes, r.Spec.EndpointSliceReference.ClusterID, r.Spec.AddressType = name, name == "nodes", "east", "IPv4"
		r.Spec.Ports = []netv1alpha1.EndpointPort{{Name: "http", ServicePort: 80, Port: 8080}}
		r.Spec.Endpoints = make([]netv1alpha1.Endpoint, endpoints)
		return r
	}
	plan := func(delivered ...*netv1alpha1.EndpointSliceImport) Plan {
		return NewSources(i, "here", delivered, time.Time{}).PlanDerived()
	}
	i.Slices = plan(record("pods", 1), record("nodes", 0)).create

	i.Recovery.Undelivered = []hubrecovery.Failure{{Records: hubrecovery.Records{}}}
	i.Recovery.Undelivered[0].Records.Add(i.Key, hubrecovery.Slice("nodes"))
	if p := plan(record("nodes", 1)); len(p.remove) > 0 {
		t.Errorf("%s is removed, and %d slices are filled", p.remove[0].slice.Name, len(p.widen))
	}
	i.Recovery.Undelivered = nil
	if p := plan(record("nodes", 1)); len(p.remove) != 1 || len(p.widen) != 1 {
		t.Errorf("once the view is clear, %d slices are removed and %d filled", len(p.remove), len(p.widen))
	}
}
