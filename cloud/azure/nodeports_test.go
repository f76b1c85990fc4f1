package azure_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

// The nodes of the clusters that withAKS adds, and the node port that they agree on.
const (
	westNode, eastNode = "10.1.32.4", "10.2.32.4"
	nodePort           = 31080
)

func nodesOn(port int32, state cloud.State, addresses ...string) []cloud.Endpoint {
	endpoints := podsOn(port, state, addresses...)
	for i := range endpoints {
		endpoints[i].Node, endpoints[i].ShuttingDown = true, state == cloud.Terminating
	}
	return endpoints
}

func overNodes(addresses ...string) cloud.Service {
	service := web()
	service.Endpoints = nodesOn(nodePort, cloud.Ready, addresses...)
	return service
}

// joinOwnLoadBalancer puts a cluster's nodes into an internal load balancer with so many rules, as its cloud provider would.
func (e *env) joinOwnLoadBalancer(nodes fakeazure.SeedNodePool, rules int) {
	id := nodes.GroupID() + "/providers/Microsoft.Network/loadBalancers/kubernetes-internal"
	properties := &armnetwork.LoadBalancerPropertiesFormat{
		FrontendIPConfigurations: []*armnetwork.FrontendIPConfiguration{{
			Name: new("own"), Properties: &armnetwork.FrontendIPConfigurationPropertiesFormat{Subnet: &armnetwork.Subnet{ID: &nodes.Subnet}},
		}},
		BackendAddressPools: []*armnetwork.BackendAddressPool{{Name: new("kubernetes")}},
	}
	for port := int32(1); port <= int32(rules); port++ {
		properties.LoadBalancingRules = append(properties.LoadBalancingRules, &armnetwork.LoadBalancingRule{
			Name: new(fmt.Sprint("rule-", port)),
			Properties: &armnetwork.LoadBalancingRulePropertiesFormat{
				Protocol: new(armnetwork.TransportProtocolTCP), FrontendPort: new(port), BackendPort: new(port), EnableFloatingIP: new(true),
				FrontendIPConfiguration: &armnetwork.SubResource{ID: new(id + "/frontendIPConfigurations/own")},
				BackendAddressPool:      &armnetwork.SubResource{ID: new(id + "/backendAddressPools/kubernetes")},
			},
		})
	}
	sku := &armnetwork.LoadBalancerSKU{Name: new(armnetwork.LoadBalancerSKUNameStandard)}
	must(e.t, e.fake.Put(e.ctx, id, armnetwork.LoadBalancer{Location: new("westeurope"), SKU: sku, Properties: properties}))
	nodes.BackendPools = []string{id + "/backendAddressPools/kubernetes"}
	must(e.t, e.fake.Apply(e.ctx, fakeazure.Seed{NodePools: []fakeazure.SeedNodePool{nodes}}))
}

func TestOneAddressReachesTheNodesOfTwoVNetsAndOpensOnlyTheirNodePort(t *testing.T) {
	e := onFake(t, setup{seed: withAKS, config: optedIn(), settings: fakeazure.Settings{ExclusiveBackendPorts: true}})
	e.listen(westNode, nodePort, "/")
	e.listen(eastNode, nodePort, "/")
	status := e.converge(overNodes(westNode, eastNode))
	wantNoNotices(t, status)
	e.want("global Tcp 80>80: vnet-a vnet-b", "public vnet-a Tcp 80>31080: "+westNode, "public vnet-b Tcp 80>31080: "+eastNode)
	for _, nodes := range []fakeazure.SeedNodePool{westAKS(), eastAKS()} {
		var group armnetwork.SecurityGroup
		must(t, e.fake.Get(e.ctx, nodes.SecurityGroupID(), &group))
		var opened []string
		for _, rule := range group.Properties.SecurityRules {
			p := rule.Properties
			opened = append(opened, join(p.DestinationAddressPrefix, p.DestinationAddressPrefixes),
				join(p.DestinationPortRange, p.DestinationPortRanges))
		}
		if !slices.Equal(opened, []string{nodes.Nodes[0][0], "31080"}) {
			t.Errorf("%s opens %v", nodes.SecurityGroup, opened)
		}
	}
	for region, node := range map[string]string{"westeurope": westNode, "eastus2": eastNode} {
		if answer, err := e.call(fakeazure.Source{Region: region}, status.Addresses[0]); answer != node {
			t.Errorf("a client in %s was answered by %q: %v", region, answer, err)
		}
	}
}

func TestANodeOfTheClustersOwnLoadBalancerJoinsOursUntilItsInterfaceIsFull(t *testing.T) {
	e := onFake(t, setup{seed: withAKS, settings: fakeazure.Settings{ExclusiveBackendPorts: true}})
	e.joinOwnLoadBalancer(westAKS(), 299)
	wantNoNotices(t, e.converge(internal(overNodes(westNode))))

	second := internal(web())
	second.Name.Name, second.Endpoints = "cart", nodesOn(nodePort+1, cloud.Ready, westNode)
	e.fails(second, v1alpha1.ReasonAzureError, "LoadBalancerRuleCountLimitReachedForNic")
}

func TestASwitchBetweenPodsAndNodesKeepsAnEndpointAnsweringAndClosesTheOldPort(t *testing.T) {
	e := onFake(t, setup{realTime: true})
	const node = "10.1.8.4"
	e.serve(podA1)
	e.listen(node, nodePort, "/")
	address := e.converge(web(podA1)).Addresses[0]
	e.configure(fakeazure.Settings{OperationDelay: 100 * time.Millisecond, ProbeLag: 10 * time.Second})

	// The old endpoints go at once, before any write for the new ones.
	for _, step := range []struct {
		service      cloud.Service
		port, answer string
	}{{overNodes(node), "31080", node}, {web(podA1), "8080", podA1}} {
		stop := e.traffic(address)
		e.converge(step.service)
		answers := stop()
		e.wantAnswer(address, step.answer)
		// Azure moves a rule in one write, which may cut the call that is under way.
		if lost := slices.DeleteFunc(slices.Clone(answers), func(answer string) bool { return answer != "" }); len(lost) > 1 {
			t.Errorf("the switch to %s lost %d of %d calls", step.answer, len(lost), len(answers))
		}
		e.want("public vnet-a Tcp 80>"+step.port+": "+step.answer, "nsg-member-1 Allow Tcp "+step.port+" from Internet: "+step.answer)
	}
}

func TestANodeThatWasNeverReadyCostsNoWriteAsItsPodGoes(t *testing.T) {
	e := anyAzure(t)
	service := internal(overNodes(podA1))
	e.converge(service)
	for _, state := range []cloud.State{cloud.Unready, cloud.Terminating, cloud.Held} {
		service.Endpoints = append(service.Endpoints[:1], nodesOn(nodePort, state, podA1b)...)
		service.Endpoints[1].ShuttingDown = state != cloud.Unready
		e.costs(0, service)
	}

	// One that has had calls is held, so that its connections end by themselves.
	service.Endpoints = slices.Concat(nodesOn(nodePort, cloud.Terminating, podA1), nodesOn(nodePort, cloud.Ready, podA1b))
	e.converge(service)
	e.want("internal vnet-a Tcp 80>31080: " + podA1 + "(Down) " + podA1b)
}

func TestExportersThatCannotShareAPoolAreToldHowTo(t *testing.T) {
	e := anyAzure(t)
	service := internal(overNodes(podA1))
	e.converge(service)
	for remedy, others := range map[string][]cloud.Endpoint{
		v1alpha1.AnnotationEndpoints + ": nodes": pods(cloud.Ready, podA2),
		v1alpha1.AnnotationNodePorts:             nodesOn(nodePort+1, cloud.Ready, podA2),
	} {
		others[0].Cluster = "other-member"
		service.Endpoints = append(service.Endpoints[:1], others...)
		must(t, mentions(e.converge(service).Notices, v1alpha1.ReasonTargetPortConflict, "other-member", remedy))
		e.want("internal vnet-a Tcp 80>31080: " + podA1)
	}
}

func TestNodesAreNotProbedAtAPortThatOnlyTheirPodsHave(t *testing.T) {
	e := onFake(t, setup{})
	e.listen(podA1, nodePort, "/")
	status := e.converge(e.annotated(overNodes(podA1), annotations{"port_80_health-probe_port": "9090"}))
	e.wantAnswer(status.Addresses[0], podA1)
	must(t, mentions(status.Notices, v1alpha1.ReasonOptionIgnored, "9090"))
}
