package cloudconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/fleetnet/fleetnet/internal/text"
)

// StackCloud is the cloud whose endpoints the user gives.
const StackCloud = "AzureStackCloud"

// Clouds are the names that the key cloud takes, in any case.
var Clouds = []string{
	"AzurePublicCloud", "AzureCloud", "AzureChinaCloud", "AzureUSGovernmentCloud", "AzureUSGovernment", "AzureGermanCloud", StackCloud,
}

// Check reports every problem that can be seen without the files and the environment of mcs.
func (s *Settings) Check() error {
	_, networksErr := s.Networks()
	_, tagsErr := s.AllTags()
	return errors.Join(
		requireName("subscriptionId", cmp.Or(s.NetworkSubscriptionID, s.SubscriptionID)),
		requireName("resourceGroup", s.ResourceGroup),
		requireName("location", text.Region(s.Location)),
		requireName("vnetName", s.VNetName),
		CheckName("loadBalancerResourceGroup", s.LoadBalancerResourceGroup),
		CheckName("vnetResourceGroup", s.VNetResourceGroup),
		CheckName("subnetName", s.SubnetName),
		CheckName("securityGroupName", s.SecurityGroupName),
		CheckName("securityGroupResourceGroup", s.SecurityGroupResourceGroup),
		s.checkGlobalLocation(), networksErr, tagsErr, s.checkCloud())
}

// CheckAccount is Check for a program that manages no network, as Traffic Manager's does not.
func (s *Settings) CheckAccount() error {
	_, tagsErr := s.AllTags()
	return errors.Join(requireName("subscriptionId", cmp.Or(s.NetworkSubscriptionID, s.SubscriptionID)), tagsErr, s.checkCloud())
}

func (s *Settings) checkGlobalLocation() error {
	if home := text.Region(s.GlobalLocation); home != "" && !slices.Contains(s.HomeRegions(), home) {
		return fmt.Errorf("globalLoadBalancerLocation is not a home region of the Global tier (%s); choose one, or add it to globalHomeRegions",
			strings.Join(s.HomeRegions(), ", "))
	}
	return nil
}

func (s *Settings) checkCloud() error {
	words := strings.Fields(s.Cloud)
	if len(words) == 0 || indexFold(Clouds, s.Cloud) >= 0 {
		return nil
	}
	// Only the first word: bad indentation can fold the next line into the value.
	return fmt.Errorf("cloud %q is unknown; use AzurePublicCloud, AzureChinaCloud, AzureUSGovernmentCloud or %s", words[0], StackCloud)
}

// CheckManagedTenant refuses a network in another tenant than the one that a managed identity belongs to.
func (s *Settings) CheckManagedTenant(homeTenant string) error {
	if s.NetworkTenantID != "" && !strings.EqualFold(s.NetworkTenantID, homeTenant) {
		return errors.New("a managed identity cannot sign in to networkResourceTenantID; use workload identity, a secret or a certificate")
	}
	return nil
}

func requireName(field, name string) error {
	if name == "" {
		return fmt.Errorf("%s is missing", field)
	}
	return CheckName(field, name)
}

// CheckName refuses what would change the shape of a resource ID built from name.
// It does not quote the name: bad indentation can fold the next line, a secret, into it.
func CheckName(field, name string) error {
	if strings.ContainsAny(name, "/\\?#%: \t\r\n") {
		return fmt.Errorf("%s must be a plain name, without spaces or any of / \\ : ? # %%", field)
	}
	return nil
}

// CheckHTTPS refuses an address that a credential must not be sent to.
func CheckHTTPS(field, address string) error {
	if u, err := url.Parse(address); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
		return fmt.Errorf("%s must be an https:// URL without a user or password", field)
	}
	return nil
}
