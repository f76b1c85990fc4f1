package azconfig

import (
	"cmp"
	"errors"

	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
	"github.com/fleetnet/fleetnet/internal/text"
)

// resolve applies defaults and the environment to f, and reports every problem at once.
func resolve(f *cloudconfig.File, check func(*cloudconfig.Settings) error, getenv func(string) string) (*Config, error) {
	where, cloudErr := endpointsOf(f, getenv)
	who, identityErr := identityOf(f, getenv)
	if err := errors.Join(check(&f.Settings), cloudErr, identityErr); err != nil {
		return nil, err
	}
	// The check has reported the errors of these two, where they matter.
	tags, _ := f.AllTags()
	networks, _ := f.Networks()

	c := &Config{
		Cloud:                      cmp.Or(f.Cloud, "AzurePublicCloud"),
		SubscriptionID:             cmp.Or(f.NetworkSubscriptionID, f.SubscriptionID),
		ResourceGroup:              f.ResourceGroup,
		Location:                   text.Region(f.Location),
		LoadBalancerResourceGroup:  cmp.Or(f.LoadBalancerResourceGroup, f.ResourceGroup),
		VNetName:                   f.VNetName,
		VNetResourceGroup:          cmp.Or(f.VNetResourceGroup, f.ResourceGroup),
		SubnetName:                 f.SubnetName,
		SecurityGroupName:          f.SecurityGroupName,
		SecurityGroupResourceGroup: cmp.Or(f.SecurityGroupResourceGroup, f.ResourceGroup),
		OpenNodeSecurityGroups:     f.OpenNodeSecurityGroups,
		Tags:                       tags,
		GlobalLoadBalancerLocation: text.Region(f.GlobalLocation),
		GlobalHomeRegions:          f.HomeRegions(),
		Method:                     who.method,
		Warnings:                   f.Misspellings(),
		access:                     func() access { return access{where, who} },
	}
	for _, network := range networks {
		c.VirtualNetworks = append(c.VirtualNetworks, VirtualNetwork(network))
	}
	return c, nil
}
