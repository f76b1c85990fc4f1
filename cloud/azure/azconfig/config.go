// Package azconfig reads the cloud config (azure.json) that AKS and Cluster API
// Provider Azure put on their nodes, and turns it into a credential and client
// options for the Azure SDK.
package azconfig

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
)

// Config is a checked cloud config. Defaults and environment overrides are
// already applied, and regions are in ARM's form ("westeurope"). It is safe to
// print.
type Config struct {
	// Cloud is the cloud's name, such as AzurePublicCloud.
	Cloud string
	// SubscriptionID holds the network resources: networkResourceSubscriptionID,
	// else subscriptionId.
	SubscriptionID string
	// ResourceGroup is the cluster's resource group.
	ResourceGroup string
	// Location is the cluster's region.
	Location string
	// LoadBalancerResourceGroup receives our resources. It defaults to ResourceGroup.
	LoadBalancerResourceGroup string

	// VNetName names the home VNet.
	VNetName string
	// VNetResourceGroup holds the home VNet. It defaults to ResourceGroup.
	VNetResourceGroup string
	// SubnetName is the subnet of the cluster's nodes, if the config names it.
	SubnetName string
	// SecurityGroupName is the security group of the cluster's nodes, if the config names it.
	SecurityGroupName string
	// SecurityGroupResourceGroup holds that group. It defaults to ResourceGroup.
	SecurityGroupResourceGroup string
	// OpenNodeSecurityGroups allows rules in the groups on any exporter's network interfaces. AKS does not support those.
	OpenNodeSecurityGroups bool

	// Tags are the config's tags and tagsMap together; tagsMap wins.
	Tags map[string]string

	// VirtualNetworks are further VNets to look for endpoints in, and overrides
	// for any VNet, the home one included.
	VirtualNetworks []VirtualNetwork
	// GlobalLoadBalancerLocation is the region for Global-tier resources: empty, or
	// one of GlobalHomeRegions.
	GlobalLoadBalancerLocation string
	// GlobalHomeRegions are the regions of this cloud that can hold Global-tier resources.
	GlobalHomeRegions []string

	// Method is the way of signing in that the config selects.
	Method Method

	// Warnings name the keys that were ignored although they look like misspellings of ours.
	Warnings []string

	// access is a function because neither fmt nor a logger can look inside one.
	access func() access
}

// VirtualNetwork names a VNet and overrides defaults for it. Empty fields keep
// the default.
type VirtualNetwork struct {
	// ID is the VNet's resource ID.
	ID string
	// SubscriptionID receives the load balancers and public IPs for this VNet.
	SubscriptionID string
	// ResourceGroup receives the load balancers and public IPs for this VNet.
	ResourceGroup string
	// SubnetName is the subnet for internal frontends.
	SubnetName string
	// SecurityGroups are the resource IDs of the groups that receive our rules. Nil
	// keeps the default; an empty list means none.
	SecurityGroups []string
}

// Load reads and checks the cloud config at path, and the files that it names.
// It makes no network call. Its errors never contain a secret.
func Load(path string) (*Config, error) { return loadChecked(path, (*cloudconfig.Settings).Check) }

// LoadAccount is Load for a program that manages no network. It needs only the subscription and a way to sign in.
func LoadAccount(path string) (*Config, error) {
	return loadChecked(path, (*cloudconfig.Settings).CheckAccount)
}

func loadChecked(path string, check func(*cloudconfig.Settings) error) (*Config, error) {
	config, err := load(path, check)
	if err != nil {
		return nil, fmt.Errorf("cloud config %s: %w", path, err)
	}
	return config, nil
}

func load(path string, check func(*cloudconfig.Settings) error) (*Config, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	f, err := cloudconfig.Parse(text)
	if err != nil {
		return nil, err
	}
	if f.CAFile != "" && !filepath.IsAbs(f.CAFile) {
		f.CAFile = filepath.Join(filepath.Dir(path), f.CAFile)
	}
	return resolve(f, check, os.Getenv)
}

func readText(path string) ([]byte, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = source.Close() }()
	return cloudconfig.ReadText(source)
}

// VNetID returns the resource ID of the home VNet.
func (c *Config) VNetID() string {
	return cloudconfig.NetworkID(c.SubscriptionID, c.VNetResourceGroup, "virtualNetworks", c.VNetName)
}

// SecurityGroupID returns the resource ID of the nodes' security group, or "" if
// the config names none.
func (c *Config) SecurityGroupID() string {
	if c.SecurityGroupName == "" {
		return ""
	}
	return cloudconfig.NetworkID(c.SubscriptionID, c.SecurityGroupResourceGroup, "networkSecurityGroups", c.SecurityGroupName)
}
