package fakeazure_test

import (
	"strings"
	"testing"

	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

func TestAnInterfaceJoinsOneLoadBalancerOfEachTypeAndAnyNumberByItsAddress(t *testing.T) {
	b, nodes := newBed(t), aksNodes()
	for _, name := range []string{"kubernetes", "second"} {
		b.ok(b.putIP(name, newIP(west)), b.putLB(newLB(name, west)))
	}
	b.ok(b.putLB(newInternalLB("private")))
	poolOf := func(lb string) string { return lbID(lb, "backendAddressPools", "pods") }
	nodes.BackendPools = []string{poolOf("kubernetes"), poolOf("private")}
	b.addNodes(nodes)
	b.public("web", "vnet-a", "10.1.0.4")

	nodes.BackendPools = append(nodes.BackendPools, poolOf("second"))
	err := b.Apply(b.ctx, fakeazure.Seed{NodePools: []fakeazure.SeedNodePool{nodes}})
	if err == nil || !strings.Contains(err.Error(), "NetworkInterfaceUsesMultipleLoadBalancersOfSameType") {
		t.Errorf("a second public load balancer: %v", err)
	}
}

func TestANodesPortThatItsOwnLoadBalancerLeadsToIsExclusiveWithoutFloatingIP(t *testing.T) {
	b, nodes, own := newBed(t), aksNodes(), newLB("kubernetes", west)
	b.ok(b.Configure(b.ctx, fakeazure.Settings{ExclusiveBackendPorts: true}), b.putIP("kubernetes", newIP(west)), b.putLB(own))
	nodes.BackendPools = []string{lbID("kubernetes", "backendAddressPools", "pods")}
	b.addNodes(nodes)
	b.ok(b.putIP("web", newIP(west)), b.putLB(newLB("web", west)))
	b.refused(b.putPool("web", newPool("vnet-a", "10.1.0.4")), "RulesOfSameLoadBalancerTypeUseSameBackendPortProtocolAndIPConfig")

	own.rule.EnableFloatingIP = new(true)
	b.ok(b.putLB(own), b.putPool("web", newPool("vnet-a", "10.1.0.4")))
}
