package azconfig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
)

const (
	secret = "Hunter2Hunter2"
	place  = "subscriptionId: sub\nresourceGroup: group\nlocation: westeurope\nvnetName: vnet\n"
	app    = place + "tenantId: tenant\naadClientId: client\n"
	valid  = app + "aadClientSecret: " + secret + "\n"
	vnetID = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v"
)

// TestMain keeps the developer's own Azure settings out of the tests.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AZURE_") || strings.HasPrefix(name, "IDENTITY_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadText(t *testing.T, text string) *Config {
	t.Helper()
	config, err := Load(writeFile(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func diff(want, got *Config) string { return cmp.Diff(want, got, cmpopts.IgnoreUnexported(Config{})) }

func TestAnAKSFileGivesTheSameConfigHoweverItIsSaved(t *testing.T) {
	want := &Config{
		Cloud: "AzurePublicCloud", SubscriptionID: "22222222-2222-2222-2222-222222222222", Location: "westeurope",
		ResourceGroup: "MC_shop_west_westeurope", LoadBalancerResourceGroup: "MC_shop_west_westeurope",
		VNetName: "shop", VNetResourceGroup: "network", SubnetName: "nodes",
		SecurityGroupName: "aks-agentpool-12345678-nsg", SecurityGroupResourceGroup: "MC_shop_west_westeurope",
		Tags:              map[string]string{"team": "shop", "site": "Zürich"},
		GlobalHomeRegions: []string{"centralus", "eastasia", "eastus2", "northeurope", "southeastasia", "uksouth", "westeurope", "westus"},
		Method:            ManagedIdentity,
	}
	text := string(must(os.ReadFile("testdata/aks.json")))
	for name, variant := range map[string]string{
		"as it is":           text,
		"UTF-8 BOM":          "\ufeff" + text,
		"UTF-16":             must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"CRLF and tabs":      strings.NewReplacer("\n", "\r\n", "    ", "\t").Replace(text),
		"one line":           strings.NewReplacer("\n", "", `": `, `":`, "    ", "").Replace(text),
		"escapes":            strings.NewReplacer("ü", `\u00fc`, `"vmss"`, `"\/\ud83d\ude00"`).Replace(text),
		"keys in other case": strings.NewReplacer("subscriptionId", "SUBSCRIPTIONID", "vnetName", "VNetName").Replace(text),
		"quoted booleans":    strings.ReplaceAll(text, "true", `"True"`),
		"padded values":      strings.ReplaceAll(text, `"shop"`, `" shop "`),
		"a harmless repeat":  strings.Replace(text, "{", `{"vnetName": "shop", "loadBalancerResourceGroup": null,`, 1),
		"YAML":               "---\n" + strings.NewReplacer("{", "", "}", "", ",\n", "\n", `"`, "").Replace(text) + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			if d := diff(want, loadText(t, variant)); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestOurOwnSettings(t *testing.T) {
	const network = "/subscriptions/other/resourceGroups/network/providers/Microsoft.Network/"
	const more = "globalHomeRegions: [North Europe]\nnetworkResourceSubscriptionID: net\nsecurityGroupName: nodes\n"
	got := loadText(t, string(must(os.ReadFile("testdata/hub-and-spoke.yaml")))+more)
	want := &Config{
		Cloud: "AzurePublicCloud", SubscriptionID: "net", Location: "swedencentral", Method: ClientSecret,
		ResourceGroup: "shop", LoadBalancerResourceGroup: "load-balancers", VNetName: "shop", VNetResourceGroup: "shop",
		SecurityGroupName: "nodes", SecurityGroupResourceGroup: "shop",
		Tags:                       map[string]string{"team": "shop", "CostCentre": "0123"},
		GlobalLoadBalancerLocation: "northeurope", GlobalHomeRegions: []string{"northeurope"},
		VirtualNetworks: []VirtualNetwork{
			{
				ID: network + "virtualNetworks/spoke", SubscriptionID: "other", ResourceGroup: "spoke-load-balancers", SubnetName: "frontends",
				SecurityGroups: []string{network + "networkSecurityGroups/pods"},
			},
			{ID: network + "virtualNetworks/open", SecurityGroups: []string{}},
		},
	}
	if d := diff(want, got); d != "" {
		t.Error(d)
	}
	const home = "/subscriptions/net/resourceGroups/shop/providers/Microsoft.Network/"
	if got.VNetID() != home+"virtualNetworks/shop" || got.SecurityGroupID() != home+"networkSecurityGroups/nodes" {
		t.Errorf("the IDs are %s and %s", got.VNetID(), got.SecurityGroupID())
	}
}

func TestErrorsNameTheCauseAndNeverTheSecret(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"", "the file is empty"},
		{"# nothing\n", "the file is empty"},
		{secret, "decode its base64"},
		{"\xff\x00" + secret, "not UTF-8"},
		{strings.Repeat("#", cloudconfig.MaxSize+1), "larger than 1 MiB"},
		{`{"aadClientSecret": "` + secret + `" "location": "x"}`, "neither valid JSON nor valid YAML"},
		{valid + "subnetName:\u00a0nodes\ntags: a=b", "line 8 has a no-break space"},
		{valid + "---\n" + valid, "line 8: a second document"},
		{"{}", "subscriptionId is missing\nresourceGroup is missing\nlocation is missing\nvnetName is missing\nno way to sign in"},
		{app + "aadClientSecret: *" + secret, "starts with * needs quotes"},
		{app + "aadClientSecret: !" + secret, "line 7: aadClientSecret must be in quotes"},
		{app + "aadClientSecret: &" + secret, "line 7: aadClientSecret must be in quotes"},
		{app + "aadClientSecret: [" + secret + "]", "aadClientSecret must be text"},
		{app + "aadClientSecret: msi", "placeholder"},
		{app + "aadClientCertPath: " + secret, "aadClientCertPath must be the path of a readable file"},
		{app + "aadClientCertPath: testdata/aks.json\naadClientCertPassword: " + secret, "must be unencrypted PEM, or PKCS#12"},
		{app + "useFederatedWorkloadIdentityExtension: true", "needs aadFederatedTokenFile"},
		{app + "useFederatedWorkloadIdentityExtension: true\naadFederatedTokenFile: /missing/token", "open /missing/token"},
		{app + "useManagedIdentityExtension: true\nnetworkResourceTenantID: other", "cannot sign in to networkResourceTenantID"},
		{app + "aadMSIDataPlaneIdentityPath: /x", "aadMSIDataPlaneIdentityPath is not supported"},
		{place + "aadClientSecret: " + secret, "needs tenantId or AZURE_TENANT_ID\nclient secret needs aadClientId"},
		{valid + "AADCLIENTSECRET: other" + secret, "line 8: aadClientSecret already has another value on line 7"},
		{valid + "useManagedIdentityExtension: " + secret, "line 8: useManagedIdentityExtension must be true or false"},
		{valid + "cloud: AzureMoonCloud\n  aadClientSecret:" + secret, `cloud "AzureMoonCloud" is unknown`},
		{valid + "cloud: AzureStackCloud", "set AZURE_ENVIRONMENT_FILEPATH"},
		{valid + "resourceManagerEndpoint: http://127.0.0.1", "must be an https:// URL"},
		{valid + "resourceManagerEndpoint: https://me:" + secret + "@127.0.0.1", "without a user or password"},
		{valid + "caFile: file", "holds no PEM certificate"},
		{valid + "caFile: missing.pem", "missing.pem: no such file"},
		{valid + "caFile: '-----BEGIN PRIVATE KEY----- " + secret + "'", "caFile must be the path of a readable file"},
		{valid + "subnetName: a/b", "subnetName must be a plain name"},
		{valid + "tags: a=b,c", "entry 2 of tags"},
		{valid + "tagsMap: {a: [b]}", "tagsMap must be an object of text values"},
		{valid + "globalLoadBalancerLocation: eastus", "not a home region"},
		{valid + "globalHomeRegions: eastus", "globalHomeRegions must be a list"},
		{valid + "virtualNetworks: [" + vnetID + "]", "virtualNetworks[0] must be an object with an id"},
		{valid + "virtualNetworks: [{id: spoke}]", "virtualNetworks[0].id must be a resource ID"},
		{valid + "virtualNetworks: [{id: " + vnetID + "/subnets/s}]", "virtualNetworks[0].id must be a resource ID"},
		{valid + "virtualNetworks: [{id: " + vnetID + ", securityGroups: [" + vnetID + "]}]", "securityGroups[0] must be a resource ID"},
		{valid + "virtualNetworks: [{id: " + vnetID + ", subnet: s}]", "virtualNetworks[0] has an unknown key"},
		{valid + "virtualNetworks: [{id: " + vnetID + "}, {id: " + strings.ToUpper(vnetID) + "}]", "repeats the VNet"},
	} {
		path := writeFile(t, test.text)
		_, err := Load(path)
		if err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), path) ||
			strings.Contains(err.Error(), secret) {
			t.Errorf("got %v\nwant an error with the path and %q, without the secret", err, test.want)
		}
	}
}

func TestPrintingAConfigShowsNoSecret(t *testing.T) {
	config := loadText(t, valid)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		if text := fmt.Sprintf(verb, config) + fmt.Sprintf(verb, *config) + string(must(json.Marshal(config))); strings.Contains(text, secret) {
			t.Errorf("%s prints the secret: %s", verb, text)
		}
	}
}

func TestASecretThatLooksLikeANumberStaysAsWritten(t *testing.T) {
	for _, text := range []string{"0123", "1e5", "1.10", "yes", "0x1F"} {
		if got := loadText(t, app+"aadClientSecret: "+text).access().identity.secret; got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/aks.json"))), "*")
	f.Add(string(must(os.ReadFile("testdata/hub-and-spoke.yaml"))), "\"")
	f.Add(app, "!!int ")
	f.Add(app+"tagsMap: &a {a: *a}\nvirtualNetworks: &b [*b]\n", "&")
	f.Fuzz(func(t *testing.T, text, prefix string) {
		if strings.ContainsAny(prefix, "\n\r\u0085\u2028\u2029") || strings.Contains(text+prefix, secret) {
			t.Skip("the secret would not be the value of its key")
		}
		for _, text := range []string{text, app + "aadClientSecret: " + prefix + secret + "\n" + text} {
			parsed, err := cloudconfig.Parse([]byte(text))
			var config *Config
			if err == nil {
				// The fuzzer must not choose files to open.
				parsed.CAFile, parsed.CertPath, parsed.TokenFile = "", "", ""
				config, err = resolve(parsed, (*cloudconfig.Settings).Check, func(string) string { return "" })
			}
			if shown := fmt.Sprintf("%v %+v", err, config); strings.Contains(shown, secret) {
				t.Fatalf("the secret shows in %s", shown)
			}
			if err == nil {
				if id, err := arm.ParseResourceID(config.VNetID()); err != nil || id.Name != config.VNetName {
					t.Fatalf("an accepted config has the VNet ID %q", config.VNetID())
				}
			}
		}
	})
}

func TestACommentInJSONIsNamedIfItChangesASetting(t *testing.T) {
	const start = `{"subscriptionId": "s", "resourceGroup": "g", "location": "l", "vnetName": "v", "useManagedIdentityExtension": true,` + "\n"
	for _, rest := range []string{
		`/* note */ "vnetResourceGroup": "net"}`,
		`/* one, two */ "vnetResourceGroup": "net",}`,
		`"tags": /* a=b */ "c=d"}`,
		`/* "vmType": 1, "vnetResourceGroup": "old", "x": 2 */ "y": 3}`,
		"// " + secret + "\n" + `"vnetResourceGroup": "net"}`,
		`"vnetResourceGroup": "net" // note` + "\n}",
	} {
		if _, err := Load(writeFile(t, start+rest)); err == nil || !strings.Contains(err.Error(), "line 2: JSON has no comments") ||
			strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v", rest, err)
		}
	}
	for _, rest := range []string{
		`/* note */ "vmType": "vmss"}`,
		`// "vnetResourceGroup": "old",` + "\n}",
		`"other": "/* text */ // too"}`,
		`other: a // b}`,
	} {
		if d := diff(loadText(t, start+"}"), loadText(t, start+rest)); d != "" {
			t.Errorf("%s: %s", rest, d)
		}
	}
}

func TestEveryCloudThatIsAcceptedHasEndpoints(t *testing.T) {
	for _, name := range cloudconfig.Clouds {
		if name != cloudconfig.StackCloud && loadText(t, valid+"cloud: "+name).access().endpoints.authority == "" {
			t.Errorf("%s has no address to sign in at", name)
		}
	}
}

func TestAMisspeltKeyLoadsWithAWarning(t *testing.T) {
	got := loadText(t, valid+"vmType: vmss\nvnet_resource_group: net\n_vnetName: old").Warnings
	if d := cmp.Diff([]string{"line 9: the key is not known; did you mean vnetResourceGroup?"}, got); d != "" {
		t.Error(d)
	}
}
