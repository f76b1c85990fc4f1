package exports

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
)

// lookUp knows the nodes 1, 2 and so on, at 10.1.0.1 and so on, and one that is dead.
func lookUp(name string) *corev1.Node {
	node, number := &corev1.Node{}, 0
	if name == "dead" {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	} else if _, err := fmt.Sscan(name, &number); err != nil {
		return nil
	}
	node.Status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeExternalIP, Address: "203.0.113.1"},
		{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.1.%d.%d", number/256, number%256)},
		{Type: corev1.NodeInternalIP, Address: "10.9.9.9"},
	}
	return node
}

// podsOf takes pods as ADDRESS@NODE:CONDITIONS, with r, s and t for the conditions that are true.
func podsOf(ports string, pods ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4}
	for name := range strings.FieldsSeq(ports) {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &name, Port: new(int32(8080))})
	}
	for _, pod := range pods {
		address, rest, _ := strings.Cut(pod, "@")
		node, state, _ := strings.Cut(rest, ":")
		is := func(letter string) *bool { return new(strings.Contains(state, letter)) }
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{address}, NodeName: &node,
			Conditions: discoveryv1.EndpointConditions{Ready: is("r"), Serving: is("s"), Terminating: is("t")},
		})
	}
	return slice
}

var openPorts = NodePorts{Families: []corev1.IPFamily{corev1.IPv4Protocol}, Ports: []netv1alpha1.EndpointPort{
	{Name: "admin", Protocol: corev1.ProtocolTCP, Port: 31081}, {Name: "http", Protocol: corev1.ProtocolTCP, Port: 31080},
}}

// describe gives each record as PORTS ADDRESS:CONDITIONS*PODS..., with a bar between records.
func describe(specs []*netv1alpha1.EndpointSliceSpec) string {
	var words []string
	for _, spec := range specs {
		words = append(words, "|")
		for _, port := range spec.Ports {
			words = append(words, port.Name)
		}
		for _, node := range spec.Endpoints {
			c, state := records.RecodeConditions(node.Conditions), ""
			for i, holds := range []*bool{c.Ready, c.Serving, c.Terminating} {
				if *holds {
					state += "rst"[i : i+1]
				}
			}
			words = append(words, fmt.Sprintf("%s:%s*%d", node.Addresses[0], state, node.ReadyPods))
		}
	}
	return strings.Join(words[1:], " ")
}

func TestANodeIsAsReadyAsItsBestPod(t *testing.T) {
	const both = "admin http"
	type own = []*discoveryv1.EndpointSlice
	for name, test := range map[string]struct {
		own        own
		want, says string
	}{
		"no slice":               {nil, both, ""},
		"pods in two slices":     {own{podsOf(both, "a@1:rs", "b@2:rs"), podsOf(both, "c@1:rs")}, both + " 10.1.0.1:rs*2 10.1.0.2:rs*1", ""},
		"a pod in two slices":    {own{podsOf(both, "a@1:rs"), podsOf(both, "a@1:rs")}, both + " 10.1.0.1:rs*1", ""},
		"a rollout on one node":  {own{podsOf(both, "a@1:st", "b@1:rs", "c@1:")}, both + " 10.1.0.1:rs*1", ""},
		"the last pod drains":    {own{podsOf(both, "a@1:st", "b@1:")}, both + " 10.1.0.1:st*0", ""},
		"it has stopped serving": {own{podsOf(both, "a@1:t")}, both + " 10.1.0.1:t*0", ""},
		"not ready, published":   {own{podsOf(both, "a@1:rst")}, both + " 10.1.0.1:rst*1", ""},
		"only an unready pod":    {own{podsOf(both, "a@1:")}, both + " 10.1.0.1:*0", ""},
		"a dead node":            {own{podsOf(both, "a@dead:rs")}, both + " 10.1.0.0:*0", ""},
		"a node that is gone":    {own{podsOf(both, "a@gone:rs", "b@lost:")}, both, "leaves out the pods on gone (there is no such node);"},
		"no node at all":         {own{podsOf(both, "a@:rs")}, both, "a (it has no nodeName)"},
		"a port is rolled out": {
			own{podsOf("http", "a@1:rs"), podsOf(both, "b@2:rs")}, "http 10.1.0.1:rs*1 10.1.0.2:rs*1 | admin 10.1.0.2:rs*1", "",
		},
	} {
		specs, problem := Decide(input()).NodeEndpoints(openPorts, test.own, lookUp)
		if got := describe(specs); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		if (problem == nil) != (test.says == "") || problem != nil && !strings.Contains(problem.Message, test.says) {
			t.Errorf("%s: the problem is %v, want %q", name, problem, test.says)
		}
	}
}

func TestMoreNodesThanARecordHoldsGoIntoAnother(t *testing.T) {
	var pods []string
	for node := range maxNodesPerRecord + 1 {
		pods = append(pods, fmt.Sprintf("%d@%[1]d:rs", node))
	}
	specs, _ := Decide(input()).NodeEndpoints(openPorts, []*discoveryv1.EndpointSlice{podsOf("admin http", pods...)}, lookUp)
	if len(specs) != 2 || len(specs[1].Endpoints) != 1 || specs[0].EndpointSliceReference == specs[1].EndpointSliceReference {
		t.Errorf("there are %d records", len(specs))
	}
}

func TestTheFormerKindOfEndpointStaysUntilTheHubLetsItGo(t *testing.T) {
	pods, nodes := &netv1alpha1.EndpointSliceExport{}, &netv1alpha1.EndpointSliceExport{}
	nodes.Spec.Nodes, nodes.Spec.EndpointSliceReference.Name = true, names.NodeSlice("web", "IPv4", 0)
	condition := func(kind string) metav1.Condition {
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Message: "it says"}
	}
	answered := func(kind netv1alpha1.EndpointKind, more ...metav1.Condition) change {
		return func(in *Input) {
			in.Record = &netv1alpha1.InternalServiceExport{}
			in.Record.Spec.Endpoints, in.Record.Status.Conditions = kind, append(more, condition(netv1alpha1.ConditionReady))
		}
	}
	var (
		toNodes = func(in *Input) { in.DefaultEndpoints = netv1alpha1.EndpointsNodes }
		shown   = func(in *Input) {
			in.Fleet.Status.Conditions = []metav1.Condition{condition(netv1alpha1.ConditionSwitching)}
		}
		headless = func(in *Input) { in.Service.Spec.ClusterIP = corev1.ClusterIPNone }
		hubAway  = func(in *Input) { in.Connected = false }
		held     = answered(netv1alpha1.EndpointsNodes, condition(netv1alpha1.ConditionSwitching))
		letGo    = answered(netv1alpha1.EndpointsNodes)
	)
	have := func(open bool, onHub ...*netv1alpha1.EndpointSliceExport) Published {
		return Published{Records: onHub, NodePortsOpen: open, ServiceHasSomeSlices: true}
	}
	for name, test := range map[string]struct {
		in   Input
		have Published
		want string
	}{
		"an export of pods":            {input(), have(false, pods), "pods"},
		"a new export of nodes":        {input(toNodes), have(false), "nodes"},
		"no ports yet":                 {input(toNodes, letGo), have(false, pods), "node ports are open"},
		"no record yet":                {input(toNodes, letGo), have(true, pods), "the hub has the new ones"},
		"an answer about pods":         {input(toNodes, answered("")), have(true, pods, nodes), "the hub has answered"},
		"the hub holds them":           {input(toNodes, held), have(true, pods, nodes), "until it says"},
		"the hub lets them go":         {input(toNodes, letGo, shown), have(true, pods, nodes), "nodes"},
		"an emptied hub":               {input(toNodes, shown), have(false), "node ports are open"},
		"a lost hub":                   {input(toNodes, shown, hubAway), have(true), "it says"},
		"back, with no record of pods": {input(answered("")), have(true, nodes), "the hub has the new ones"},
		"back, on an overlay": {
			input(answered("")), Published{Records: have(true, pods, nodes).Records, OnOverlay: true}, "create it again",
		},
		"a headless Service":         {input(toNodes, headless, letGo), have(false, pods), "says pods"},
		"back, and let go":           {input(answered("")), have(true, pods, nodes), "pods"},
		"back, with no slice at all": {input(answered("")), Published{Records: have(true, nodes).Records}, "pods"},
	} {
		p := Decide(test.in).Publishing(test.have)
		got := map[Publishing]string{{Pods: true}: "pods", {Nodes: true}: "nodes"}[p]
		if waits := p.Pods && p.Nodes && strings.HasSuffix(p.Awaited, test.want); got != test.want && !waits {
			t.Errorf("%s: got %+v, want %s", name, p, test.want)
		}
	}
}
