package joinleave

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
)

const cloudConfig = "subscriptionId: s\nresourceGroup: g\nlocation: West US\nvnetName: v\ntenantId: t\naadClientId: c\n"

func parse(t *testing.T, args ...string) *SettingsFlags {
	t.Helper()
	settings, flags := &SettingsFlags{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	if err := settings.Complete(strings.NewReader(cloudConfig)); err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestEverySettingSurvivesAJoinWithoutFlags(t *testing.T) {
	first := parse(t, "--region=West Europe", "--pod-ranges=10.1.0.0/20, fd00::/64", "--heartbeat=1m", "--image-registry=r/", "--image-tag=t",
		"--image-pull-secrets=p", "--replicas=3", "--standard-api=false", "--clusterset-dns=auto", "--clusterset-dns-image=i", "--cloud-config=-",
		"--member-net-arg=--v=1", "--mcs-arg=--v=2", "--node-ranges=10.9.0.0/24", "--default-endpoints= Nodes").applyTo(nil)
	defaults := reflect.ValueOf(parse(t).applyTo(nil))
	for field, value := range reflect.ValueOf(first).Fields() {
		if cmp.Equal(value.Interface(), defaults.FieldByIndex(field.Index).Interface()) {
			t.Errorf("this test does not set %s", field.Name)
		}
	}
	if first.Region != "westeurope" || first.Registry != "r" || !cmp.Equal(first.PodRanges, []string{"10.1.0.0/20", "fd00::/64"}) {
		t.Errorf("not cleaned: %+v", first)
	}

	var stored Settings
	encoded, _ := json.Marshal(first)
	if err := json.Unmarshal(encoded, &stored); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(first, parse(t).applyTo(&stored)); diff != "" {
		t.Error(diff)
	}
	first.Replicas, first.CloudConfig = 1, nil
	if diff := cmp.Diff(first, parse(t, "--replicas=1", "--cloud-config=").applyTo(&stored)); diff != "" {
		t.Error(diff)
	}
}

func TestTheRegionDefaultsToTheCloudConfigsLocation(t *testing.T) {
	if region := parse(t, "--cloud-config=-").applyTo(nil).Region; region != "westus" {
		t.Errorf("the region is %q", region)
	}
	cleared := parse(t, "--cloud-config=-", "--region=").applyTo(nil)
	if region := parse(t).applyTo(&cleared).Region; region != "" {
		t.Errorf("a cleared region came back as %q", region)
	}
}

func TestACloudConfigIsReadAsPeopleSaveIt(t *testing.T) {
	want := &cloudconfig.Settings{SubscriptionID: "s", ResourceGroup: "g", Location: "West US", VNetName: "v", TenantID: "t", ClientID: "c"}
	const asJSON = "{\n\t\"subscriptionID\": \"s\",\n\t\"resourceGroup\": \"g\", \"location\": \"West US\", \"vnetName\": \"v\", " +
		"\"tenantId\": \"t\", \"aadClientId\": \"c\"\n}"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(asJSON)
	for name, text := range map[string]string{
		"YAML": cloudConfig, "CRLF": strings.ReplaceAll(cloudConfig, "\n", "\r\n"),
		"JSON with tabs": asJSON, "BOM": "\ufeff" + asJSON, "UTF-16": utf16,
		"workload identity named": cloudConfig + "useFederatedWorkloadIdentityExtension: true",
	} {
		if got, _, err := readCloudConfig("-", strings.NewReader(text)); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestACloudConfigIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "the file is empty",
		"{}":                                     "vnetName is missing\ntenantId is missing\naadClientId is missing",
		"useManagedIdentityExtension: true":      "subscriptionId is missing\nresourceGroup is missing\nlocation is missing\nvnetName is missing",
		cloudConfig + "aadClientSecret: hunter2": "aadClientSecret is a secret",
		cloudConfig + "location: m":              "location already has another value",
	} {
		_, _, err := readCloudConfig("-", strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}

func FuzzCloudConfig(f *testing.F) {
	f.Add([]byte(cloudConfig))
	f.Add([]byte(`{"subscriptionId": "s", "resourceGroup": "g", "location": "l", "vnetName": "v",
		"useManagedIdentityExtension": true, "tagsMap": {"a": "b"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		config, _, err := readCloudConfig("-", bytes.NewReader(text))
		if err != nil {
			return
		}
		// That is how join stores it.
		stored, _ := json.Marshal(config)
		var again cloudconfig.Settings
		if err := json.Unmarshal(stored, &again); err != nil || strings.TrimSpace(again.VNetName) == "" ||
			!again.ManagedIdentity && again.ClientID == "" {
			t.Errorf("%q was accepted as %s: %v", text, stored, err)
		}
	})
}
