package trafficmanager_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestAnUnfitExportIsNamedAndTheOthersAreServed(t *testing.T) {
	t.Parallel()
	const servicePrefix = "service.beta.kubernetes.io/"
	for remedy, spoil := range map[string]func(*corev1.Service){
		"has no DNS label; give the Service the annotation " + labelKey: func(s *corev1.Service) { s.Annotations[labelKey] = "" },
		"is of type ClusterIP; make it a LoadBalancer":                  func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeClusterIP },
		"has an internal address": func(s *corev1.Service) {
			s.Annotations[servicePrefix+"azure-load-balancer-internal"] = "true"
		},
		"it is not in resource group fleet-network; name its group": func(s *corev1.Service) {
			s.Annotations[servicePrefix+"azure-load-balancer-resource-group"] = fakeazure.NetworkGroup
		},
	} {
		t.Run(remedy[:16], func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.create()
			s.awaitCondition(s.backend, "Accepted=False Invalid", "no member exports the service")
			unfit := s.service(east)
			spoil(unfit)
			s.exportService(east, "200", unfit)
			s.export(west, "100")
			s.await(weights{west: 500})
			s.awaitCondition(s.backend, "Accepted=False Invalid", east+": ", remedy)

			s.export(east, "200")
			s.awaitSettled(weights{west: 167, east: 334})
		})
	}
}

func TestTwoBackendsCannotShareAPublicIP(t *testing.T) {
	t.Parallel()
	s := servingSite(t)
	second := s.newBackend("web", 30)
	second.Name = "second"
	s.wantWrites(func() {
		s.must(fleet.Hub.Create(t.Context(), second))
		s.awaitCondition(second, "Accepted=False Invalid", "already the target of endpoint fleet-"+string(s.backend.UID))
	})
	fleettest.Delete(t, fleet.Hub, s.backend)
	s.await(weights{west: 10, east: 20})
}

func TestAProfileThatAzureCannotHaveSaysWhyAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	others := profileID("others-" + s.namespace)
	s.must(fleet.Azure.Put(t.Context(), others, json.RawMessage(fmt.Sprintf(`{"location": "global", "properties": {
		"trafficRoutingMethod": "Weighted", "dnsConfig": {"relativeName": "%s-shop"}, "monitorConfig": {"protocol": "TCP", "port": 1}}}`,
		s.namespace))))
	s.must(fleet.Hub.Create(t.Context(), s.backend))
	for _, test := range []struct{ name, group, want, phrase string }{
		{"shop", fakeazure.LoadBalancerGroup, "DNSNameNotAvailable", "another profile in Azure has the DNS name"},
		{strings.Repeat("x", 63), fakeazure.LoadBalancerGroup, "Invalid", "with a shorter name"},
		{"path", "/subscriptions/s/resourceGroups/g", "Invalid", "the group's plain name"},
		{"unreadable", "elsewhere", "Invalid", "lacks the action Microsoft.Network/trafficManagerProfiles/read"},
	} {
		p := s.profile.DeepCopy()
		p.Name, p.Spec.ResourceGroup = test.name, test.group
		s.must(fleet.Hub.Create(t.Context(), p))
		s.awaitCondition(p, "Programmed=False "+test.want, test.phrase)
		if test.name == "shop" {
			s.awaitCondition(s.backend, "Accepted=False Invalid", "profile shop is not programmed", test.phrase)
		}
		fleettest.Delete(t, fleet.Hub, p)
		s.awaitGone(p)
	}
	if got := s.inAzure().ID; got != others {
		t.Errorf("the name belongs to %q, want %s", got, others)
	}
}

func TestTheSchemaOfBothVersions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const fast = "{resourceGroup: g, monitorConfig: {intervalInSeconds: 10, timeoutInSeconds: 10}}"
	for _, test := range []struct{ version, kind, spec, refusal string }{
		{"v1alpha1", "Profile", fast, ""},
		{"v1beta1", "Profile", fast, "between 5 and 9"},
		{"v1beta1", "Profile", "{resourceGroup: g, monitorConfig: {timeoutInSeconds: 10, toleratedNumberOfFailures: 0}}", ""},
		{"v1beta1", "Profile", "{resourceGroup: g, monitorConfig: {intervalInSeconds: 20}}", "Unsupported value"},
		{"v1beta1", "Profile", "{resourceGroup: g, monitorConfig: {customHeaders: [{name: a, value: b}, {name: a, value: c}]}}", "Duplicate"},
		{"v1alpha1", "Profile", "{}", "resourceGroup"},
		{"v1alpha1", "Backend", "{profile: {name: a}, backend: {name: b}}", ""},
		{"v1beta1", "Backend", "{profile: {name: a}, backend: {name: b}, weight: 1001}", "less than or equal to 1000"},
	} {
		objects, err := localfleet.DecodeYAML(fmt.Appendf(nil,
			"apiVersion: networking.fleet.azure.com/%s\nkind: TrafficManager%s\nmetadata: {name: a, namespace: %s}\nspec: %s",
			test.version, test.kind, s.namespace, test.spec))
		s.must(err)
		err = fleet.Hub.Create(t.Context(), objects[0], client.DryRunAll, client.FieldValidation("Strict"))
		if (err == nil) != (test.refusal == "") || !strings.Contains(fmt.Sprint(err), test.refusal) {
			t.Errorf("%s %s %s: got %v, want %q", test.version, test.kind, test.spec, err, test.refusal)
		}
	}

	s.create()
	for change, object := range map[string]client.Object{
		`"resourceGroup": "g"`: s.profile, `"profile": {"name": "x"}`: s.backend, `"backend": {"name": "x"}`: s.backend,
	} {
		err := fleet.Hub.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"spec": {`+change+`}}`)))
		if !strings.Contains(fmt.Sprint(err), "is immutable") {
			t.Errorf("changing %s: got %v, want a refusal", change, err)
		}
	}
}

// Only the stored version has the rule on timeouts, and the controller writes through that version.
func TestAProfileThatOnlyTheOlderVersionAcceptsIsReportedAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must(fleet.Hub.EnsureYAML(t.Context(), fmt.Appendf(nil, `{apiVersion: networking.fleet.azure.com/v1alpha1, kind: TrafficManagerProfile,
  metadata: {name: shop, namespace: %s}, spec: {resourceGroup: %s, monitorConfig: {intervalInSeconds: 10, timeoutInSeconds: 10}}}`,
		s.namespace, fakeazure.LoadBalancerGroup)))
	s.awaitCondition(s.profile, "Programmed=False Invalid", "between 5 and 9")
	fleettest.Delete(t, fleet.Hub, s.profile)
	s.awaitGone(&netv1beta1.TrafficManagerProfile{ObjectMeta: s.profile.ObjectMeta})
}
