package importslices

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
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
