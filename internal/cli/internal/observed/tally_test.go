package observed

import (
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

var notReady = discoveryv1.EndpointConditions{Ready: new(false)}

func TestThePodsBehindNodesCountOnceOnTheHub(t *testing.T) {
	counts := tally{}
	for _, nodePort := range []int32{30100, 30200} {
		counts.addRecord(netv1alpha1.EndpointSliceSpec{Nodes: true, Ports: []netv1alpha1.EndpointPort{{Port: nodePort}},
			Endpoints: []netv1alpha1.Endpoint{{ReadyPods: 3}, {}, {Conditions: notReady}}})
	}
	// During a switch, the same pods are there directly too.
	counts.addRecord(netv1alpha1.EndpointSliceSpec{Endpoints: make([]netv1alpha1.Endpoint, 4)})
	if got := counts.pods(); got != (Endpoints{Ready: 4, Total: 5, Nodes: 2}) {
		t.Errorf("counted %+v", got)
	}
}

func TestAnImporterCountsThePodsBehindTheNodesThatItCalls(t *testing.T) {
	for audience, want := range map[netv1alpha1.Audience]Endpoints{"": {Ready: 3, Total: 4, Nodes: 1}, netv1alpha1.AudienceLoadBalancer: {}} {
		slice := &discoveryv1.EndpointSlice{
			Ports: []discoveryv1.EndpointPort{{Port: new(int32(30100))}}, Endpoints: []discoveryv1.Endpoint{{}, {Conditions: notReady}},
		}
		slice.Labels = map[string]string{netv1alpha1.LabelEndpoints: "Nodes", netv1alpha1.LabelOnlyFor: string(audience)}
		slice.Annotations = map[string]string{netv1alpha1.AnnotationReadyPods: "3"}
		counts := tally{}
		if counts.addSlice(slice); counts.pods() != want {
			t.Errorf("for %q, counted %+v", audience, counts.pods())
		}
	}
}
