package members

import (
	"strings"
	"testing"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
	"github.com/fleetnet/fleetnet/test/fakecluster"
)

// The two keys are only two letters apart, so each could pass for a misspelling of the other.
func TestPodRangesAndNodeRangesAreReadApart(t *testing.T) {
	const prefix, pods, nodes = "networking.fleet.azure.com/", "10.244.0.0/16", "10.1.0.0/24"
	for _, test := range []struct {
		annotations           map[string]string
		podRanges, problem    string
		admitsPod, admitsNode bool
	}{
		{map[string]string{prefix + "pod-ranges": pods}, pods, "", true, false},
		{map[string]string{prefix + "node-ranges": nodes}, "", "", false, true},
		{map[string]string{prefix + "pod-ranges": pods, prefix + "node-ranges": nodes}, pods, "", true, true},
		{map[string]string{prefix + "pods-ranges": pods}, pods, "rename it to " + netv1alpha1.AnnotationPodRanges, true, false},
		{map[string]string{prefix + "nodes-ranges": nodes}, "", "rename it to " + netv1alpha1.AnnotationNodeRanges, false, true},
		{map[string]string{prefix + "pod-ranges": pods, prefix + "node-ranges": "10.1.0.4"}, pods, "list only CIDRs", true, false},
	} {
		h := newHub(t, 0)
		h.Put(fakecluster.HubNamespace("a", test.annotations))
		a := h.member("a")
		admits := func(address string) bool {
			slice := netv1alpha1.EndpointSliceSpec{AddressType: "IPv4", Endpoints: []netv1alpha1.Endpoint{{Addresses: []string{address}}}}
			slice.EndpointSliceReference.ClusterID = "a"
			_, refused := admission.Slice("a", a.PodRanges, nil, slice)
			return len(refused) == 0
		}
		if admits("10.244.0.4") != test.admitsPod || admits("10.1.0.4") != test.admitsNode || admits("10.9.0.4") {
			t.Errorf("%v: admits a pod %t, a node %t, a stranger %t", test.annotations, admits("10.244.0.4"), admits("10.1.0.4"), admits("10.9.0.4"))
		}
		problems := strings.Count(a.PodRangesProblem, "on the hub")
		if a.PodRanges.String() != test.podRanges || !strings.Contains(a.PodRangesProblem, test.problem) || problems > min(len(test.problem), 1) {
			t.Errorf("%v: the pod ranges are %q, with the problem %q", test.annotations, a.PodRanges, a.PodRangesProblem)
		}
	}
}
