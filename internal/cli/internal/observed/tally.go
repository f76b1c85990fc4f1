package observed

import (
	"strconv"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
)

// Endpoints counts a cluster's pods for one service. Where nodes are exported, a node without a ready pod counts as one pod.
type Endpoints struct {
	Ready int `json:"ready"`
	Total int `json:"total"`
	// Nodes counts the ready nodes through which the pods are called. It is 0 where they are called directly.
	Nodes int `json:"nodes,omitempty"`
}

// listing is one of the ways in which slices list the same pods: in each family, directly or by their nodes.
type listing struct {
	family discoveryv1.AddressType
	// nodePort is the first of a slice of nodes, and else 0.
	nodePort int32
}

// tally counts each listing apart, so that a pod counts once.
type tally map[listing]Endpoints

func (t tally) add(family discoveryv1.AddressType, ready bool) {
	count := t[listing{family: family}]
	if count.Total++; ready {
		count.Ready++
	}
	t[listing{family: family}] = count
}

func (t tally) addNodes(in listing, nodes, readyNodes, readyPods int) {
	count := t[in]
	readyPods = max(readyPods, readyNodes)
	t[in] = Endpoints{Ready: count.Ready + readyPods, Total: count.Total + readyPods + nodes - readyNodes, Nodes: count.Nodes + readyNodes}
}

// addSlice passes over a slice that only load balancers use, since this cluster's calls go to the pods behind it.
func (t tally) addSlice(slice *discoveryv1.EndpointSlice) {
	if slice.Labels[netv1alpha1.LabelOnlyFor] == string(netv1alpha1.AudienceLoadBalancer) {
		return
	}
	ofNodes, readyNodes := holdsNodes(slice) && len(slice.Ports) > 0, 0
	for _, endpoint := range slice.Endpoints {
		if ready := records.Ready(endpoint.Conditions); !ofNodes {
			t.add(slice.AddressType, ready)
		} else if ready {
			readyNodes++
		}
	}
	if ofNodes {
		readyPods, _ := strconv.Atoi(slice.Annotations[netv1alpha1.AnnotationReadyPods]) // Without it, a node counts as one.
		t.addNodes(listing{slice.AddressType, ptr.Deref(slice.Ports[0].Port, 0)}, len(slice.Endpoints), readyNodes, readyPods)
	}
}

func (t tally) addRecord(record netv1alpha1.EndpointSliceSpec) {
	for _, endpoint := range record.Endpoints {
		switch ready := records.Ready(endpoint.Conditions); {
		case !record.Nodes || len(record.Ports) == 0:
			t.add(record.AddressType, ready)
		case ready:
			t.addNodes(listing{record.AddressType, record.Ports[0].Port}, 1, 1, int(endpoint.ReadyPods))
		default:
			t.addNodes(listing{record.AddressType, record.Ports[0].Port}, 1, 0, 0)
		}
	}
}

func (t tally) pods() (most Endpoints) {
	for _, count := range t {
		most = Endpoints{Ready: max(most.Ready, count.Ready), Total: max(most.Total, count.Total), Nodes: max(most.Nodes, count.Nodes)}
	}
	return most
}

func holdsNodes(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[netv1alpha1.LabelEndpoints] == string(netv1alpha1.EndpointsNodes)
}
