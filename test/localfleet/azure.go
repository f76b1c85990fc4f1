package localfleet

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

// Files in a fleet's folder that say how to reach the fake Azure.
const (
	azureURLFile = "azure-url"
	azureCAFile  = "azure-ca.pem"
)

func (f *Fleet) startAzure(ctx context.Context) error {
	address, err := f.ports.address()
	if err != nil {
		return err
	}
	stateDir := f.statePath("azure")
	seed, err := json.Marshal(f.networks())
	if err != nil {
		return err
	}
	if err := writeFiles(f.statePath(), map[string][]byte{"networks.json": seed}); err != nil {
		return err
	}
	process, err := f.supervisor.add(&Process{Name: string(FakeAzure), command: command{
		path: f.binaries[FakeAzure],
		args: append([]string{
			"--listen=" + address, "--state-dir=" + stateDir, "--seed=" + f.statePath("networks.json"),
		}, f.options.Flags[FakeAzure]...),
		ready: func(ctx context.Context) error {
			azure, err := fakeazure.Open(stateDir)
			if err != nil {
				return err
			}
			return azure.Ping(ctx)
		},
	}})
	if err != nil {
		return err
	}
	if err := process.Start(ctx); err != nil {
		return err
	}
	if err := process.WaitReady(ctx); err != nil {
		return err
	}
	if f.Azure, err = fakeazure.Open(stateDir); err != nil {
		return err
	}
	return writeFiles(f.Dir, map[string][]byte{azureURLFile: []byte(f.Azure.URL() + "\n"), azureCAFile: f.Azure.CA()})
}

// networks returns the fake's usual VNets, with the nodes of each member and any subnet that it lacks there.
func (f *Fleet) networks() fakeazure.Seed {
	seed := fakeazure.FleetSeed()
	for _, member := range f.Members {
		vnet := &seed.VNets[slices.IndexFunc(seed.VNets, func(vnet fakeazure.SeedVNet) bool { return vnet.Name == member.VNet })]
		if !slices.ContainsFunc(vnet.Subnets, func(subnet fakeazure.SeedSubnet) bool { return subnet.Name == member.Name }) {
			vnet.Subnets = append(vnet.Subnets, fakeazure.SeedSubnet{
				Name:          member.Name,
				Ranges:        []string{member.PodRange.String(), member.PodRangeIPv6.String()},
				SecurityGroup: "nsg-" + member.Name,
			})
		}
		if member.Name == aksMember {
			vnet.Subnets = append(vnet.Subnets, aksNodeSubnet())
		}
		seed.NodePools = append(seed.NodePools, member.Nodes())
	}
	return seed
}

// roles assigns a shipped role where the docs say: on the groups of the load balancers, the VNets and all nodes.
func (f *Fleet) roles(file string) ([]fakeazure.RoleAssignment, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	role, err := os.ReadFile(filepath.Join(root, "docs", file))
	assignments := []fakeazure.RoleAssignment{
		{Definition: role, Scope: fakeazure.GroupID(fakeazure.Subscription, fakeazure.LoadBalancerGroup)},
		{Definition: role, Scope: fakeazure.GroupID(fakeazure.Subscription, fakeazure.NetworkGroup)},
	}
	for _, member := range f.Members {
		assignments = append(assignments, fakeazure.RoleAssignment{Definition: role, Scope: member.Nodes().GroupID()})
	}
	return assignments, err
}

// cloudSettings returns the keys that a member's cloud config has beside the fake's own.
func (f *Fleet) cloudSettings(member *Member) map[string]any {
	settings := map[string]any{"openNodeSecurityGroups": true}
	if nodes := member.Nodes(); member.Name == aksMember {
		settings["resourceGroup"], settings["securityGroupName"] = nodes.Group, nodes.SecurityGroup
	}
	// The release finds neither the nodes' group nor their subnet by itself.
	if i := slices.IndexFunc(f.Members, func(m *Member) bool { return m.Name == aksMember }); i >= 0 && f.options.Release != nil {
		aks := f.Members[i]
		settings["virtualNetworks"] = []map[string]any{{
			"id": fakeazure.VNetID(aks.VNet), "subnetName": aksNodeSubnet().Name,
			"securityGroups": []string{fakeazure.SecurityGroupID("nsg-" + aks.Name), aks.Nodes().SecurityGroupID()},
		}}
	}
	return settings
}

// writeCloudConfig gives a member an identity in the fake, and returns the environment that mcs needs for it.
func (f *Fleet) writeCloudConfig(ctx context.Context, member *Member) ([]string, error) {
	roles, err := f.roles("azure-role.json")
	if err != nil {
		return nil, err
	}
	config, err := f.Azure.WriteCloudConfig(ctx, filepath.Dir(member.CloudConfig()), fakeazure.CloudConfigOptions{
		VNet: member.VNet, Subnet: path.Base(member.Nodes().Subnet), Roles: roles, Extra: f.cloudSettings(member),
	})
	if err != nil {
		return nil, fmt.Errorf("writing the cloud config of %s: %w", member.Name, err)
	}
	return config.Env, nil
}
