package catalog

import (
	"strings"
	"testing"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/test/fakecluster"
)

func TestASwitchWaitsUntilEachImporterHasAReadyEndpointOfTheNewKind(t *testing.T) {
	h, export := newHub(t), newExport("a", web, 0)
	awaits := func(step, want string) {
		t.Helper()
		if got := h.SwitchAwaits(h.Service(web).Admitted[0]); !strings.Contains(got, want) || want == "" && got != "" {
			t.Fatalf("%s: the switch awaits %q, want %q", step, got, want)
		}
	}
	ranges := map[string]string{netv1alpha1.AnnotationPodRanges: "10.244.0.0/16"}
	h.Put(fakecluster.HubNamespace("a", ranges))
	h.Put(newRequest("b"))
	export.Spec.Endpoints = netv1alpha1.EndpointsNodes
	h.Put(export)
	awaits("a new export of nodes", "")

	h.Put(newSlice("pods", 0, "10.244.0.4"))
	awaits("only pods", "admits a ready endpoint")

	nodes := newSlice("nodes", 1, "10.1.0.4")
	nodes.Spec.Nodes = true
	h.Put(nodes)
	awaits("nodes outside the member's ranges", "admits a ready endpoint")

	h.Put(fakecluster.HubNamespace("a", nil))
	awaits("nodes that no importer has", "handed the new ones to b")

	copied := &netv1alpha1.EndpointSliceImport{Spec: nodes.Spec}
	copied.Namespace, copied.Name = names.MemberNamespace("b"), ImportName(nodes)
	h.Put(copied)
	awaits("nodes that every importer has", "")

	second := newSlice("pods-ipv6", 2, "fd00::4")
	second.Spec.AddressType = "IPv6"
	h.Put(second)
	awaits("a family that has no record of nodes yet", "admits a ready endpoint")
}

func TestASwitchWaitsWhileAnImporterWouldTakeTheNewAddressesForItsOwn(t *testing.T) {
	h, nodes, pods := newHub(t), newSlice("nodes", 0, "10.1.0.4"), newSlice("pods", 1, "10.244.0.4")
	nodes.Spec.Nodes = true
	copied := &netv1alpha1.EndpointSliceImport{Spec: pods.Spec}
	copied.Namespace, copied.Name = names.MemberNamespace("b"), ImportName(pods)
	h.Put(newExport("a", web, 0))
	h.Put(newRequest("b"))
	h.Put(nodes)
	h.Put(pods)
	h.Put(copied)
	for ranges, waits := range map[string]bool{"10.244.0.0/16": true, "10.245.0.0/16": false} {
		h.Put(fakecluster.HubNamespace("b", map[string]string{netv1alpha1.AnnotationPodRanges: ranges}))
		if got := h.SwitchAwaits(h.Service(web).Admitted[0]); strings.Contains(got, "pod ranges of b") != waits || !waits && got != "" {
			t.Errorf("with %s, the switch awaits %q", ranges, got)
		}
	}
}
