package nodes_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/test/integration/internal/probe"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// fills checks where kube-proxy would send calls to port 80 of a Service that names the import.
func (s scene) fills(m *localfleet.Member, backends ...string) func() error {
	front := localfleet.Service(s.key.Namespace, "front")
	front.Spec.Selector, front.Annotations = nil, annotationsOf(policy{"import": s.key.Name})
	fleettest.Ensure(s, m, front)
	return func() error {
		got, err := probe.ServiceBackends(s.Context(), m, front, 80)
		if err == nil && !slices.Equal(got, slices.Sorted(slices.Values(backends))) {
			err = fmt.Errorf("the Service goes to %v, want %v", got, backends)
		}
		return err
	}
}

func TestFlatAndOverlayMembersMixAndEachCallsItsOwnPodsDirectly(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	a1, a2, c1, flat := s.node(s.a), s.node(s.a), s.node(s.c), s.b.NewPodIP()
	s.run(s.a, on(a1, a1, a2))
	s.run(s.b, []pod{{address: flat}})
	s.run(s.c, on(c1))
	s.export(s.a, policy{"endpoints": " Nodes "})
	s.export(s.b, nil)
	standard := &mcsv1beta1.ServiceExport{ObjectMeta: s.meta()}
	standard.Annotations = annotationsOf(ofNodes)
	fleettest.Ensure(s, s.c, standard)

	inA, inB, inC := at(s.nodePort(s.a, 80), a1, a2), []string{flat + ":8080"}, at(s.nodePort(s.c, 80), c1)
	fromC := slices.Concat(inA, inB, []string{"10.244.0.1:8080"})
	s.eventually(
		s.routes(s.a, slices.Concat([]string{"10.244.0.1:8080", "10.244.0.2:8080", "10.244.0.3:8080"}, inB, inC)...),
		s.routes(s.b, slices.Concat(inA, inB, inC)...), s.routes(s.c, fromC...), s.fills(s.c, fromC...),
		s.exportIsWell(s.a), s.hasNoCompanion(s.b))

	fleettest.Delete(s, s.c, standard)
	s.importInto(s.b)
	s.eventually(s.routes(s.b, slices.Concat(inA, inB)...), s.hasNoCompanion(s.c))
}

func TestANodeGetsCallsWhileItHasAReadyPodAndIsAlive(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	steady, other := s.node(s.a), s.node(s.a)
	pods := on(steady, other)
	s.run(s.a, pods)
	s.export(s.a, ofNodes)
	s.importInto(s.b)
	port := s.nodePort(s.a, 80)
	both, onlySteady := s.routes(s.b, at(port, steady, other)...), s.routes(s.b, at(port, steady)...)
	s.eventually(both)

	edit(s, s.a, other, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	fleettest.Consistently(s, quiet, both)

	// The node's death is seen before any controller has marked its pods.
	for _, step := range []struct {
		ready corev1.ConditionStatus
		check func() error
	}{{corev1.ConditionUnknown, onlySteady}, {corev1.ConditionTrue, both}} {
		other.Status.Conditions[0].Status = step.ready
		fleettest.Must(s, s.a.Status().Update(s.Context(), other))
		s.eventually(step.check)
	}

	fleettest.Delete(s, s.a, other)
	s.eventually(onlySteady, s.exportHas(s.a, "EndpointsAccepted", isFalse, "NodeUnknown", other.Name, "no such node"))
	replacement := s.register(s.a, localfleet.Node(other.Name, s.a.NewPodIP()))
	s.eventually(s.routes(s.b, at(port, steady, replacement)...), s.exportIsWell(s.a))

	pods[1].state = terminating
	s.run(s.a, pods)
	s.eventually(onlySteady)
	imported, err := probe.Slices(s.Context(), s.b, s.key.Namespace, s.key.Name)
	fleettest.Must(s, err)
	stillServes := func(e discoveryv1.Endpoint) bool {
		return *e.Conditions.Serving && *e.Conditions.Terminating && e.NodeName == nil
	}
	if !slices.ContainsFunc(imported[0].Endpoints, stillServes) {
		t.Errorf("the importer has %v", imported[0].Endpoints)
	}
}

func TestTCPAndUDPOverBothFamilies(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	udp := localfleet.Port("udp", 80, 5353)
	udp.Protocol = corev1.ProtocolUDP
	s.service.Spec.Ports = append(s.service.Spec.Ports, udp)
	s.service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	ipv6 := newIPv6(s.a)
	node := s.node(s.a, s.a.NewPodIP(), ipv6)
	s.run(s.a, on(node))
	second := s.slice([]pod{{address: "fd12:3456::1", node: node}})
	second.Name += "-ipv6"
	fleettest.Ensure(s, s.a, second)
	s.export(s.a, ofNodes)
	s.importInto(s.b)

	port := s.nodePort(s.a, 80)
	s.eventually(s.routes(s.b, at(port, node)[0], fmt.Sprintf("[%s]:%d", ipv6, port)), s.exportIsWell(s.a))
	imported, err := probe.Slices(s.Context(), s.b, s.key.Namespace, s.key.Name)
	fleettest.Must(s, err)
	for _, slice := range imported {
		if p := slice.Ports; len(p) != 2 || *p[1].Protocol != corev1.ProtocolUDP || *p[1].Port != port {
			t.Errorf("the %s slice has the ports %v", slice.AddressType, p)
		}
	}

	s.service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	fleettest.Ensure(s, s.a, s.service)
	s.eventually(s.companionIs(s.a, func(c *corev1.Service) bool { return len(c.Spec.ClusterIPs) == 1 }), s.routes(s.b, at(port, node)...))
}

func TestAHeadlessServiceSaysThatItsNodesCannotBeExported(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service.Spec.ClusterIP = corev1.ClusterIPNone
	s.run(s.a, on(s.node(s.a)))
	s.export(s.a, ofNodes)
	s.importInto(s.b)
	refused := s.exportHas(s.a, "Valid", isFalse, "ServiceIneligible", "headless")
	s.eventually(refused, s.importHas(s.b, "Ready", isFalse, "NotExported"))

	// The same mistake in a live export takes nothing away.
	s.export(s.a, nil)
	s.eventually(s.routes(s.b, "10.244.0.1:8080"))
	s.export(s.a, ofNodes)
	s.eventually(refused, s.hasNoCompanion(s.a))
	fleettest.Consistently(s, quiet, s.routes(s.b, "10.244.0.1:8080"))
}

func TestTheMembersDefaultHoldsUnlessAnExportSaysOtherwise(t *testing.T) {
	s, own, headless := newScene(t), newScene(t), newScene(t)
	s.restart(s.a, "--default-endpoints=nodes")
	node := s.node(s.a)
	headless.service.Spec.ClusterIP = corev1.ClusterIPNone
	for _, each := range []scene{s, own, headless} {
		each.run(s.a, on(node))
		each.importInto(s.b)
	}
	s.export(s.a, nil)
	own.export(s.a, policy{"endpoints": "pods"})
	headless.export(s.a, nil)
	headless.importInto(s.a)
	overNodes := s.routes(s.b, at(s.nodePort(s.a, 80), node)...)
	s.eventually(overNodes, own.routes(s.b, "10.244.0.1:8080"), own.hasNoCompanion(s.a),
		headless.exportHas(s.a, "EndpointsAccepted", isFalse, "HeadlessService", "cluster IP"),
		headless.routes(s.a, "10.244.0.1:8080"), headless.routes(s.b))

	s.export(s.a, policy{"endpoints": "pod"})
	s.eventually(s.exportHas(s.a, "Valid", isFalse, "InvalidAnnotation", "pods or nodes"))
	fleettest.Consistently(s, quiet, overNodes)
}

func TestAHubWhoseCRDsKnowNothingOfNodesIsNotWrittenToWithoutEnd(t *testing.T) {
	s := newScene(t)
	dropFields(s, "endpointsliceexports", `[{"op": "remove", "path": "`+specFields+`/nodes"},
		{"op": "remove", "path": "`+specFields+`/endpoints/items/properties/readyPods"}]`)
	dropFields(s, "internalserviceexports", `[{"op": "remove", "path": "`+specFields+`/endpoints"}]`)
	node := s.node(s.a)
	s.run(s.a, on(node, node))
	s.export(s.a, nil)
	s.importInto(s.b)
	s.eventually(s.routes(s.b, "10.244.0.1:8080", "10.244.0.2:8080"))

	s.export(s.a, ofNodes)
	s.eventually(s.routes(s.b, at(s.nodePort(s.a, 80), node)...), s.exportIsWell(s.a))
	mark := fleet.MarkWrites()
	fleettest.Consistently(s, quiet, func() error {
		writes, err := fleet.WritesSince(mark)
		if writes = writes.Where(func(w localfleet.Write) bool { return w.Resource == "endpointsliceexports" }); len(writes) > 0 {
			return fmt.Errorf("the hub is written to: %s", writes)
		}
		return err
	})
	var records netv1alpha1.EndpointSliceExportList
	fleettest.Must(s, fleet.Hub.List(s.Context(), &records, client.InNamespace(s.a.HubNamespace)))
	for _, record := range records.Items {
		if record.Spec.OwnerServiceReference.Key() == s.key && record.Spec.Nodes {
			t.Error("the hub has kept the field, so this test shows nothing")
		}
	}
}

const specFields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties"

// dropFields patches one of the hub's CRDs for the length of the test.
func dropFields(s scene, resource, patch string) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	fleettest.Must(s, fleet.Hub.Get(s.Context(), client.ObjectKey{Name: resource + "." + netv1alpha1.GroupVersion.Group}, crd))
	whole := crd.Spec.DeepCopy()
	s.Cleanup(func() {
		edit(s, fleet.Hub, crd, func(crd *apiextensionsv1.CustomResourceDefinition) { crd.Spec = *whole })
	})
	fleettest.Must(s, fleet.Hub.Patch(s.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(patch))))
}
