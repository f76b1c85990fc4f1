package fakeazure_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	network "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

const (
	shopName    = "shop.trafficmanager.net"
	httpMonitor = `"protocol": "HTTP", "port": 80, "path": "/"`
	tcpMonitor  = `"protocol": "TCP", "port": 80`
)

// profileID spells the kind as the SDK's requests do.
func profileID(path ...string) string {
	return fakeazure.ResourceID(fakeazure.Subscription, group, append([]string{"trafficmanagerprofiles"}, path...)...)
}

func endpointID(name string) string { return profileID("shop", "AzureEndpoints", name) }

func profileBody(dnsName, monitor string) string {
	return fmt.Sprintf(`{"location": "global", "properties": {"trafficRoutingMethod": "Weighted", `+
		`"dnsConfig": {"relativeName": %q}, "monitorConfig": {%s}}}`, dnsName, monitor)
}

func endpointBody(ip, more string) string {
	return fmt.Sprintf(`{"properties": {"targetResourceId": %q%s}}`, ipID(ip), more)
}

// call sends a request through ARM's front door, and returns the status and the body.
func (b *bed) call(method, id, body string) (int, string) {
	b.Helper()
	token := must(b.credential.GetToken(b.ctx, policy.TokenRequestOptions{Scopes: []string{b.URL() + "/.default"}}))
	target := b.URL() + strings.NewReplacer("%", "%25", "#", "%23").Replace(id) + "?api-version=2022-04-01"
	request := must(http.NewRequestWithContext(b.ctx, method, target, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token.Token)
	response, err := b.http.Do(request)
	b.ok(err)
	defer response.Body.Close()
	var answer json.RawMessage
	_ = json.NewDecoder(response.Body).Decode(&answer) // Some answers have no body.
	return response.StatusCode, string(answer)
}

func (b *bed) answers(status int, method, id, body string, phrases ...string) {
	b.Helper()
	got, answer := b.call(method, id, body)
	equal(b, fmt.Sprintf("the status of %s %s (%s)", method, id, answer), got, status)
	for _, phrase := range phrases {
		if !strings.Contains(answer, phrase) {
			b.Fatalf("%s %s answers %s, which lacks %s", method, id, answer, phrase)
		}
	}
}

// labelledIP creates or labels a public IP, and returns its address.
func (b *bed) labelledIP(name string) string {
	b.Helper()
	ip := newIP(west)
	ip.Properties.DNSSettings = &network.PublicIPAddressDNSSettings{DomainNameLabel: &name}
	b.ok(b.putIP(name, ip), b.Get(b.ctx, ipID(name), &ip))
	return *ip.Properties.IPAddress
}

// shares counts the answers of 3,000 lookups by the first label of their target.
func (b *bed) shares() map[string]int {
	b.Helper()
	counts := map[string]int{}
	for _, answer := range must(b.Lookup(b.ctx, shopName, 3000)) {
		label, _, _ := strings.Cut(answer.Target, ".")
		counts[label]++
	}
	return counts
}

func TestAProfileIsWrittenAtOnceAndItsPutReplacesItsEndpoints(t *testing.T) {
	b := newBed(t)
	b.labelledIP("one")
	b.answers(201, "PUT", profileID("shop"), profileBody("Shop", httpMonitor), "/trafficManagerProfiles/shop", `"fqdn":"`+shopName,
		`"ttl":0`, `"intervalInSeconds":30,"timeoutInSeconds":10,"toleratedNumberOfFailures":3`, `"endpoints":[]`)
	b.answers(201, "PUT", endpointID("a#b"), endpointBody("one", ""), "/azureEndpoints/a#b", `"weight":1,"priority":1`,
		`"target":"one.westeurope.cloudapp.azure.com"`, `"endpointLocation":"westeurope"`, "CheckingEndpoint")
	b.answers(200, "PATCH", endpointID("A#B"), `{"properties": {"weight": 7}}`, `"name":"a#b"`, `"weight":7`, "/publicIPAddresses/one")

	b.answers(200, "PATCH", profileID("SHOP"), `{"tags": {"a": "b"}, "properties": {"dnsConfig": {"ttl": 60}}}`, `"ttl":60`, "a#b")
	b.answers(200, "PATCH", profileID("shop"), `{"tags": {"c": "d"}}`, `"tags":{"c":"d"}`, `"ttl":60`)
	b.answers(400, "PATCH", profileID("shop"), `{"properties": {"endpoints": []}}`)
	b.answers(400, "PATCH", profileID("shop"), `{"properties": {"monitorConfig": {"protocol": "TCP"}}}`, "cannot have a path")
	b.answers(200, "PATCH", profileID("shop"), `{"properties": {"monitorConfig": {"protocol": "TCP", "path": ""}}}`, `"path":null`)
	b.answers(200, "GET", profileID(), "", `"value":[{`, "a#b")
	b.ok(b.deleteIP("one"))
	b.answers(200, "GET", endpointID("a#b"), "", "Stopped")

	b.answers(200, "PUT", profileID("shop"), profileBody("shop", httpMonitor), `"endpoints":[]`)
	b.answers(204, "DELETE", endpointID("a#b"), "")
	b.answers(200, "DELETE", profileID("shop"), "")
	b.answers(204, "DELETE", profileID("shop"), "")
	b.answers(404, "PUT", endpointID("a"), endpointBody("one", ""))
}

func TestTrafficManagerRefusesWhatAzureDoes(t *testing.T) {
	b := newBed(t)
	b.labelledIP("one")
	b.labelledIP("two")
	b.ok(b.putIP("bare", newIP(west)))
	b.answers(201, "PUT", profileID("shop"), profileBody("shop", httpMonitor))
	b.answers(201, "PUT", endpointID("first"), endpointBody("one", ""))
	before := must(b.Snapshot(b.ctx))

	b.answers(409, "PUT", profileID("other"), profileBody("SHOP", httpMonitor), "already exists")
	long := strings.Repeat("x", 64)
	for _, refused := range []struct{ id, body, phrase string }{
		{profileID(long), profileBody("other", httpMonitor), "Profile name"},
		{profileID("other"), profileBody(long, httpMonitor), "relative DNS name"},
		{profileID("shop"), profileBody("renamed", httpMonitor), "cannot change"},
		{profileID("other"), strings.Replace(profileBody("other", httpMonitor), "global", west, 1), "must be global"},
		{profileID("other"), profileBody("other", `"protocol": "HTTPS", "port": 443`), "needs a path"},
		{profileID("other"), profileBody("other", tcpMonitor+`, "path": "/"`), "cannot have a path"},
		{profileID("other"), profileBody("other", `"protocol": "TCP", "port": 65536`), "port"},
		{profileID("other"), profileBody("other", tcpMonitor+`, "intervalInSeconds": 20`), "interval"},
		{profileID("other"), profileBody("other", tcpMonitor+`, "intervalInSeconds": 10, "timeoutInSeconds": 10`), "between 5 and 9"},
		{profileID("other"), profileBody("other", tcpMonitor+`, "toleratedNumberOfFailures": 10`), "tolerated"},
		{profileID("other"), profileBody("other", httpMonitor+`, "customHeaders": [{"name": "Host"}]`), "custom headers"},
		{endpointID("a+b"), endpointBody("two", ""), "Endpoint name"},
		{endpointID(strings.Repeat("x", 261)), endpointBody("two", ""), "Endpoint name"},
		{endpointID("second"), endpointBody("two", `, "weight": 0`), "weight"},
		{endpointID("second"), endpointBody("two", `, "weight": 1001`), "weight"},
		{endpointID("second"), endpointBody("two", `, "priority": 1`), "unique"},
		{endpointID("second"), endpointBody("one", ""), "same target"},
		{endpointID("second"), endpointBody("bare", ""), "no DNS name"},
		{endpointID("second"), endpointBody("missing", ""), "invalid or missing"},
	} {
		b.answers(400, "PUT", refused.id, refused.body, refused.phrase)
	}
	role := []byte(`{"Actions": ["Microsoft.Network/trafficManagerProfiles/azureEndpoints/*"]}`)
	b.ok(b.SetRoles(b.ctx, b.clientID, fakeazure.RoleAssignment{Definition: role, Scope: "/"}))
	b.answers(403, "PUT", endpointID("second"), endpointBody("two", ""), "LinkedAuthorizationFailed", "publicIPAddresses/read")
	b.answers(403, "DELETE", profileID("shop"), "", "Microsoft.Network/trafficManagerProfiles/delete")
	equal(b, "the change", before.Diff(must(b.Snapshot(b.ctx))), "")
}

func TestTrafficManagersLimits(t *testing.T) {
	b := newBed(t)
	external := func(i int) (id string, body json.RawMessage) {
		return profileID("p0", "externalEndpoints", fmt.Sprint(i)), fmt.Appendf(nil, `{"properties": {"target": "host-%d.example"}}`, i)
	}
	for i := range 200 {
		name := fmt.Sprint("p", i)
		id, body := external(i)
		b.ok(b.Put(b.ctx, profileID(name), json.RawMessage(profileBody(name, tcpMonitor))), b.Put(b.ctx, id, body))
	}
	b.answers(400, "PUT", profileID("more"), profileBody("more", tcpMonitor), "limit of 200 profiles")
	id, body := external(200)
	b.answers(400, "PUT", id, string(body), "limit of 200 endpoints")
}

func TestLookupsFollowWeightsAndProbes(t *testing.T) {
	b := newBed(t)
	b.answers(201, "PUT", profileID("shop"), profileBody("shop", httpMonitor+`, "customHeaders": [{"name": "Host", "value": "shop.example"}]`))
	statuses := map[string]*atomic.Int32{"one": {}, "two": {}}
	for name, weight := range map[string]int{"one": 100, "two": 300} {
		statuses[name].Store(http.StatusOK)
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Host != "shop.example" {
				http.NotFound(w, r)
				return
			}
			w.WriteHeader(int(statuses[name].Load()))
		}))
		t.Cleanup(site.Close)
		b.ok(b.Register(b.ctx, fakeazure.Backend{Address: b.labelledIP(name) + ":80", Target: site.Listener.Addr().String()}))
		b.answers(201, "PUT", endpointID(name), endpointBody(name, fmt.Sprint(`, "weight": `, weight)))
	}
	quarter := func(count int) bool { return 660 < count && count < 840 }
	equal(b, "whether one has a quarter", quarter(b.shares()["one"]), true)

	statuses["two"].Store(http.StatusNoContent)
	equal(b, "the share of the only endpoint that answers 200", b.shares()["one"], 3000)
	statuses["one"].Store(http.StatusServiceUnavailable)
	equal(b, "whether one has a quarter while all fail", quarter(b.shares()["one"]), true)
	b.answers(200, "PATCH", profileID("shop"), `{"properties": {"monitorConfig": {"expectedStatusCodeRanges": [{"min": 200, "max": 299}]}}}`)
	equal(b, "the share of the only endpoint that answers 2xx", b.shares()["two"], 3000)

	const disable = `{"properties": {"endpointStatus": "Disabled"}}`
	b.answers(200, "PATCH", endpointID("two"), disable)
	equal(b, "the share of the only enabled endpoint", b.shares()["one"], 3000)
	b.answers(200, "PATCH", endpointID("one"), disable)
	refusal, _ := errors.AsType[*fakeazure.Error](second(b.Lookup(b.ctx, shopName, 1)))
	equal(b, "whether the name is gone", refusal != nil && refusal.Code == "NXDOMAIN", true)
}

func TestTrafficManagersProbesComeFromOutside(t *testing.T) {
	b := newBed(t)
	b.pods("10.1.0.4")
	b.public("web", "vnet-a", "10.1.0.4")
	b.labelledIP("web")
	b.answers(201, "PUT", profileID("shop"), profileBody("shop", tcpMonitor))
	b.answers(201, "PUT", endpointID("web"), endpointBody("web", ""))
	rule := newRule(100)
	for _, step := range []struct{ source, want string }{{"192.0.2.0/24", "Degraded"}, {"AzureTrafficManager", "Online"}} {
		rule.SourceAddressPrefix = to.Ptr(step.source)
		b.ok(b.putRule("nsg-member-1", "web", rule))
		b.answers(200, "GET", endpointID("web"), "", step.want)
	}
}

func TestProfilesSurviveARestart(t *testing.T) {
	options := fakeazure.Options{StateDir: t.TempDir(), Seed: fakeazure.FleetSeed()}
	first := must(fakeazure.Start(options))
	b := signIn(t, first.Client)
	b.labelledIP("one")
	b.answers(201, "PUT", profileID("shop"), profileBody("shop", tcpMonitor))
	b.answers(201, "PUT", endpointID("one"), endpointBody("one", ""))
	b.ok(first.Close())
	equal(b, "the share of the endpoint", startBed(t, options).shares()["one"], 3000)
}
