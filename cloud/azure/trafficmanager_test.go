package azure_test

import (
	"crypto/rand"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fleetnet/fleetnet/cloud/azure/trafficmanager"
	"github.com/fleetnet/fleetnet/internal/cloudcall"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

// The tests named TestAzure... state what the Traffic Manager controller counts on, and run on a real subscription too.

func uniqueName() string { return "fleetnet-test-" + strings.ToLower(rand.Text()[:12]) }

func (e *env) trafficManager() *trafficmanager.Client {
	client, err := trafficmanager.New(e.ctx, e.config, time.Minute, nil)
	must(e.t, err)
	return client
}

func (e *env) wantedProfile() tm.Profile {
	return tm.Profile{
		ProfileKey: tm.ProfileKey{ResourceGroup: e.config.LoadBalancerResourceGroup, Name: uniqueName()}, RelativeName: uniqueName(),
		Tags: tm.Tags{"networking.fleet.azure.com.trafficManagerProfile": "shop/web"},
		Settings: tm.Settings{Enabled: true, RoutingMethod: "Weighted", TTLSeconds: 60, Monitor: tm.Monitor{
			Protocol: "HTTP", Port: 80, Path: "/", IntervalSeconds: 30, TimeoutSeconds: 10, ToleratedFailures: 3,
			Headers: []tm.Header{{Name: "Host", Value: "shop.example"}},
		}},
	}
}

func (e *env) createProfile(client tm.Client, wanted tm.Profile) (*tm.Profile, error) {
	e.afterwards(func() error { return client.DeleteProfile(e.ctx, wanted.ProfileKey) })
	return client.CreateProfile(e.ctx, wanted)
}

// serviceIP makes a public IP as the cloud provider would for a Service, in a resource group.
func (e *env) serviceIP(group string, labelled bool) (tm.PublicIPID, netip.Addr) {
	id := tm.PublicIPID{Subscription: e.config.SubscriptionID, ResourceGroup: group, Name: uniqueName()}
	ip := armnetwork.PublicIPAddress{
		Location: new("westeurope"), SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
		Properties: &armnetwork.PublicIPAddressPropertiesFormat{PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic)},
	}
	if labelled {
		ip.Properties.DNSSettings = &armnetwork.PublicIPAddressDNSSettings{DomainNameLabel: &id.Name}
	}
	client := e.arm.NewPublicIPAddressesClient()
	e.afterwards(func() error { return finish(client.BeginDelete(e.ctx, group, id.Name, nil)) })
	must(e.t, finish(client.BeginCreateOrUpdate(e.ctx, group, id.Name, ip, nil)))
	made, err := client.Get(e.ctx, group, id.Name, nil)
	must(e.t, err)
	return id, netip.MustParseAddr(*made.Properties.IPAddress)
}

func wantRefusedCall(t *testing.T, err error, phrase string) {
	t.Helper()
	if failure := cloudcall.FailureOf(err); failure == nil || !failure.Refused || !strings.Contains(failure.Message, phrase) {
		t.Errorf("got %v, want a refusal with %q", err, phrase)
	}
}

func TestAzureKeepsAProfilesEndpointsThroughAnEdit(t *testing.T) {
	e := anyAzure(t)
	client, wanted := e.trafficManager(), e.wantedProfile()
	ip, _ := e.serviceIP(wanted.ResourceGroup, true)
	_, err := e.createProfile(client, wanted)
	must(t, err)
	endpoint := tm.Endpoint{Name: "fleet-0f8b#web#member-1", PublicIP: ip.String(), Weight: 167, Enabled: true}
	_, err = client.PutEndpoint(e.ctx, wanted.ProfileKey, endpoint)
	must(t, err)

	withoutHeaders, overTCP := wanted.Monitor, wanted.Monitor
	withoutHeaders.Headers, withoutHeaders.IntervalSeconds, withoutHeaders.TimeoutSeconds = nil, 10, 9
	overTCP.Protocol, overTCP.Path, overTCP.Headers, overTCP.ToleratedFailures = "TCP", "", nil, 0
	for _, wanted.Monitor = range []tm.Monitor{withoutHeaders, wanted.Monitor, overTCP} {
		wanted.Tags = wanted.Tags.With("protocol", wanted.Monitor.Protocol)
		endpoint.Weight, endpoint.Enabled = endpoint.Weight+1, !endpoint.Enabled
		_, endpointErr := client.UpdateEndpoint(e.ctx, wanted.ProfileKey, endpoint)
		// The controller goes on with the answer to its write, so that must be the whole profile.
		answer, profileErr := client.UpdateProfile(e.ctx, wanted)
		listed, listErr := client.ListProfiles(e.ctx, wanted.ResourceGroup)
		must(t, errors.Join(endpointErr, profileErr, listErr))

		wanted.Endpoints = []tm.Endpoint{endpoint}
		if diff := cmp.Diff([]tm.Profile{wanted, wanted}, append(listed, *answer), cmpopts.EquateEmpty(), cmp.Comparer(strings.EqualFold),
			cmpopts.IgnoreFields(tm.Profile{}, "ID", "DNSName"),
			cmpopts.IgnoreMapEntries(func(name, _ string) bool { return wanted.Tags[name] == "" }),
			cmpopts.IgnoreFields(tm.Endpoint{}, "ID", "Target", "MonitorStatus")); diff != "" {
			t.Errorf("(-written +listed and answered):\n%s", diff)
		}
	}

	for range 2 {
		must(t, errors.Join(client.DeleteEndpoint(e.ctx, wanted.ProfileKey, endpoint.Name), client.DeleteProfile(e.ctx, wanted.ProfileKey)))
	}
	if left, err := client.GetProfile(e.ctx, wanted.ProfileKey); left != nil || err != nil {
		t.Errorf("after the deletion there is %v, with the error %v", left, err)
	}
}

func TestAzureRefusesATakenOrLongDNSName(t *testing.T) {
	e := anyAzure(t)
	client, first, second := e.trafficManager(), e.wantedProfile(), e.wantedProfile()
	_, err := e.createProfile(client, first)
	must(t, err)
	second.RelativeName = first.RelativeName
	if _, err = e.createProfile(client, second); !errors.Is(err, tm.ErrDNSNameTaken) {
		t.Errorf("a second profile with the name gives %v", err)
	}
	second.RelativeName = (uniqueName() + strings.Repeat("x", 64))[:64]
	_, err = e.createProfile(client, second)
	wantRefusedCall(t, err, "creating profile")
}

func TestAzureRefusesAnEndpointWithoutALabelOrWithAnothersTarget(t *testing.T) {
	e := anyAzure(t)
	client, profile := e.trafficManager(), e.wantedProfile()
	labelled, address := e.serviceIP(profile.ResourceGroup, true)
	bare, _ := e.serviceIP(profile.ResourceGroup, false)
	_, err := e.createProfile(client, profile)
	must(t, err)
	put := func(name string, ip tm.PublicIPID) error {
		_, err := client.PutEndpoint(e.ctx, profile.ProfileKey, tm.Endpoint{Name: name, PublicIP: ip.String(), Weight: 1, Enabled: true})
		return err
	}
	must(t, put("first", labelled))
	wantRefusedCall(t, put("second", labelled), "BadRequest")
	wantRefusedCall(t, put("third", bare), "BadRequest")
	for id, hasLabel := range map[tm.PublicIPID]bool{labelled: true, bare: false} {
		if ip, err := client.GetPublicIP(e.ctx, id); err != nil || ip.HasDNSLabel != hasLabel || (ip.Address == address) != hasLabel {
			t.Errorf("%s reads as %+v, with the error %v", id.Name, ip, err)
		}
	}
}

func TestAFailedTrafficManagerCallWaitsForItsRetryUnlessItChanges(t *testing.T) {
	e := onFake(t, setup{})
	client, profile := e.trafficManager(), e.wantedProfile()
	e.inject(fakeazure.Fault{Kind: fakeazure.Conflict, Method: "PUT", RetryAfter: time.Hour})
	for range 2 {
		_, err := client.CreateProfile(e.ctx, profile)
		failure := cloudcall.FailureOf(err)
		if failure == nil || failure.Refused || failure.Persistent || time.Until(failure.RetryAt) < 30*time.Minute {
			t.Fatalf("got %+v, want a passing failure that is retried in an hour", failure)
		}
	}
	profile.Monitor.Port++
	_, err := client.CreateProfile(e.ctx, profile)
	must(t, err)
	if requests := e.log(); len(requests) != 2 {
		t.Errorf("three calls made the requests %v, want two", requests)
	}
}

func TestAWrongSubscriptionDoesNotPassForADeletedProfile(t *testing.T) {
	e := onFake(t, setup{})
	e.config.SubscriptionID = "99999999-2222-2222-2222-222222222222"
	_, err := e.trafficManager().GetProfile(e.ctx, e.wantedProfile().ProfileKey)
	wantRefusedCall(t, err, "SubscriptionNotFound")
}

func TestAServicesIPIsFoundBesideTheNodesOrInTheGroupThatItNames(t *testing.T) {
	e := onFake(t, setup{seed: func(seed *fakeazure.Seed) {
		seed.NodePools = []fakeazure.SeedNodePool{
			{Name: "other", Group: "MC_other", ScaleSet: true, Subnet: fakeazure.SubnetID("vnet-a", "member-1"), Nodes: [][]string{{"10.1.8.4"}}},
			{Name: "own", Group: "MC_own", ScaleSet: true, Subnet: fakeazure.SubnetID("vnet-a", "member-2"), Nodes: [][]string{{"10.1.24.4"}}},
		}
	}})
	elsewhere, unlisted := e.serviceIP(fakeazure.LoadBalancerGroup, true)
	_, err := e.driver.FindPublicIP(e.ctx, "", unlisted)
	wantRefusedCall(t, err, "not in resource group fleet-network, mc_other, mc_own; name its group in the Service's annotation")

	e.inject(fakeazure.Fault{Kind: fakeazure.Forbidden, Path: "MC_other", Count: fakeazure.Forever})
	beside, address := e.serviceIP("MC_own", true)
	for _, test := range []struct {
		group   string
		address netip.Addr
		want    tm.PublicIPID
	}{{"", address, beside}, {fakeazure.LoadBalancerGroup, unlisted, elsewhere}} {
		got, err := e.driver.FindPublicIP(e.ctx, test.group, test.address)
		if err != nil || !strings.EqualFold(got.String(), test.want.String()) {
			t.Errorf("got %s and %v, want %s", got, err, test.want)
		}
	}
	_, err = e.driver.FindPublicIP(e.ctx, "MC_other", address)
	wantRefusedCall(t, err, "lacks the action Microsoft.Network/publicIPAddresses/read")
}
