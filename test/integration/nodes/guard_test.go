package nodes_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func (s scene) nodeWithPodCIDR(m *localfleet.Member, cidr string) *corev1.Node {
	node := localfleet.Node("node-"+rand.String(8), m.NewPodIP())
	node.Spec.PodCIDR = cidr
	return s.register(m, node)
}

func TestAnAddressInTheImportersOwnPodRangeIsLeftOutAndReported(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	node, standby := s.node(s.a), s.c.NewPodIP()
	s.run(s.a, []pod{{address: "10.245.0.9", node: node}})
	s.export(s.a, nil)
	s.importInto(s.b, s.c)
	s.eventually(s.routes(s.b, "10.245.0.9:8080"), s.fills(s.b, "10.245.0.9:8080"))

	s.nodeWithPodCIDR(s.b, "10.245.0.0/24")
	s.eventually(s.routes(s.b), s.fills(s.b), s.routes(s.c, "10.245.0.9:8080"),
		s.importHas(s.b, "Ready", isFalse, "PodRangeOverlap", "member-1", "10.245.0.0/24", "endpoints: nodes"),
		s.warned(s.b, "front", "PodRangeOverlap"))

	s.run(s.c, []pod{{address: standby}})
	s.export(s.c, policy{"priority": "1"})
	s.eventually(s.routes(s.b, standby+":8080"), s.importHas(s.b, "Ready", isTrue, "Ready"),
		s.importHas(s.b, "Degraded", isTrue, "PodRangeOverlap", "member-1"))

	s.export(s.a, ofNodes)
	s.eventually(s.routes(s.b, at(s.nodePort(s.a, 80), node)...), s.importIsWell(s.b))
}

func (s scene) warned(m *localfleet.Member, object, reason string) func() error {
	return func() error {
		var events corev1.EventList
		about := client.MatchingFields{"reason": reason, "involvedObject.name": object}
		err := m.List(s.Context(), &events, client.InNamespace(s.key.Namespace), about)
		if err == nil && len(events.Items) == 0 {
			err = fmt.Errorf("%s has no %s event", object, reason)
		}
		return err
	}
}

// nodeNetworkConfigs is as much of Azure CNI's kind as is read.
const nodeNetworkConfigs = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodenetworkconfigs.acn.azure.com}
spec:
  group: acn.azure.com
  scope: Namespaced
  names: {kind: NodeNetworkConfig, plural: nodenetworkconfigs}
  versions:
  - {name: v1alpha, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

const nodeNetworkConfig = `
apiVersion: acn.azure.com/v1alpha
kind: NodeNetworkConfig
metadata: {namespace: kube-system, name: aks-node}
status:
  networkContainers:
  - {type: overlay, primaryIP: 10.247.2.0/24, subnetAddressSpace: 10.247.0.0/16}
  - {type: vnet, subnetAddressSpace: 10.249.0.0/16}
`

func TestAMemberFindsItsOverlayRangeAndIgnoresPodCIDRsThatAreNotInUse(t *testing.T) {
	s := newScene(t)
	fleettest.Must(s, s.c.EnsureYAML(s.Context(), []byte(nodeNetworkConfigs)))
	config, err := localfleet.DecodeYAML([]byte(nodeNetworkConfig))
	fleettest.Must(s, err)
	s.eventually(func() error { return s.c.Create(s.Context(), config[0]) })

	dns := localfleet.EndpointSlice(localfleet.Service("kube-system", "kube-dns"), "10.247.2.5")
	dns.Endpoints[0] = discoveryv1.Endpoint{
		Addresses: dns.Endpoints[0].Addresses, NodeName: &s.nodeWithPodCIDR(s.c, "10.248.0.0/24").Name,
		TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: "coredns"},
	}
	fleettest.Ensure(s, s.c, dns)
	s.restart(s.c)
	t.Cleanup(func() {
		fleettest.Delete(s, s.c, dns, config[0])
		s.restart(s.c)
	})

	s.run(s.a, []pod{{address: "10.247.200.9"}, {address: "10.248.0.9"}, {address: "10.249.0.9"}})
	s.export(s.a, nil)
	s.importInto(s.c)
	s.eventually(s.routes(s.c, "10.248.0.9:8080", "10.249.0.9:8080"), s.importHas(s.c, "Degraded", isTrue, "PodRangeOverlap", "10.247.0.0/16"))
}
