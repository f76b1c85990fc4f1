package migrate

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

func TestCheckStopsWhatWouldChangeWhoIsCalled(t *testing.T) {
	const (
		internal         = group + "/azure-load-balancer-internal"
		providerInternal = names.AzureInternal
		ranges           = corev1.AnnotationLoadBalancerSourceRangesKey
	)
	private, limited := map[string]string{providerInternal: "true"}, map[string]string{ranges: "192.0.2.0/24"}
	mcs := func(annotations string) string {
		return fmt.Sprintf("{kind: MultiClusterService, metadata: {namespace: shop, name: web, annotations: {%s}}}", annotations)
	}
	export := func(condition string) string {
		return fmt.Sprintf("{kind: ServiceExport, metadata: {namespace: shop, name: web}, status: {conditions: [{%s}]}}", condition)
	}
	for name, c := range map[string]struct {
		object         string
		served, onHub  bool
		onDerived      map[string]string
		stops, remarks string
	}{
		"served":                         {object: mcs(""), served: true},
		"served privately":               {object: mcs(internal + ": 'true'"), served: true, onDerived: private},
		"private by its derived Service": {object: mcs(""), served: true, onDerived: private, stops: "BecomesPublic"},
		"limited by its derived Service": {object: mcs(""), served: true, onDerived: limited, stops: "BecomesOpen"},
		"limited on both": {object: mcs(ranges + ": 192.0.2.0/24"),
			served: true, onDerived: limited, remarks: "AnnotationsApply"},
		"dormant":                         {object: mcs(""), stops: "Dormant"},
		"dormant and private":             {object: mcs(internal + ": 'true'"), remarks: "Dormant"},
		"dormant and public by choice":    {object: mcs(internal + ": 'false'"), remarks: "Dormant"},
		"stored on the hub for placement": {object: mcs(""), onHub: true},
		"Traffic Manager on the hub":      {object: "{kind: TrafficManagerProfile}", onHub: true, remarks: "TrafficManager"},
		"Traffic Manager in a member":     {object: "{kind: TrafficManagerProfile}", stops: "NoController"},
		"a kind that fleetnet lacks":      {object: "{kind: FrontDoorProfile}", onHub: true, stops: "NoController"},
		"public against its annotation": {
			object: mcs(providerInternal + ": 'true'"), served: true, stops: "BecomesInternal", remarks: "AnnotationsApply",
		},
		"an annotation that Azure ignores": {
			object: mcs("service.beta.kubernetes.io/azure-dns-label-name: shop"), served: true, remarks: "AnnotationsApply",
		},
		"an unreadable annotation": {object: mcs(internal + ": maybe"), served: true, stops: "InvalidAnnotation"},
		"a tier chosen in advance": {object: mcs(group + "/load-balancer-tier: Global"), served: true},
		"an accepted export":       {object: export("type: Conflict, status: 'False', reason: NoConflictFound")},
		"an export in conflict":    {object: export("type: Conflict, status: 'True', reason: ConflictFound"), stops: "ShutOut"},
		"an ineligible export":     {object: export("type: Valid, status: 'False', reason: ServiceIneligible"), remarks: "Ineligible"},
		"a kind of a later release": {
			object: "{kind: FrontDoorProfile, metadata: {namespace: shop, name: web}}", onHub: true, stops: "NoController",
		},
	} {
		t.Run(name, func(t *testing.T) {
			object := &unstructured.Unstructured{}
			if err := yaml.Unmarshal([]byte(c.object), &object.Object); err != nil {
				t.Fatal(err)
			}
			derived := corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{labelOwnerNamespace: "shop", labelOwnerName: "web"}}}
			derived.Annotations = c.onDerived
			if c.served {
				derived.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "203.0.113.7"}}
			}
			var stops, remarks string
			for _, finding := range findings(&Snapshot{Hub: c.onHub, Objects: []*unstructured.Unstructured{object},
				Derived: []corev1.Service{derived}}, false) {
				if finding.Blocks {
					stops += finding.Reason
				} else {
					remarks += finding.Reason
				}
			}
			if got, want := []string{stops, remarks}, []string{c.stops, c.remarks}; !slices.Equal(got, want) {
				t.Errorf("it stops for and remarks on %q, want %q", got, want)
			}
		})
	}
}

func TestTheWayBackRefusesLimitsThatAzureWouldIgnore(t *testing.T) {
	for _, c := range []struct {
		kind, key, value string
		refused          bool
	}{
		{kindMultiClusterService, group + "/azure-load-balancer-internal", "true", false},
		{kindMultiClusterService, names.AzureInternal, "true", true},
		{kindMultiClusterService, corev1.AnnotationLoadBalancerSourceRangesKey, "192.0.2.0/24", true},
		{kindServiceExport, group + "/consumers", "west", true},
		{kindServiceExport, group + "/weight", "5", false},
	} {
		object := &unstructured.Unstructured{}
		object.SetKind(c.kind)
		object.SetAnnotations(map[string]string{c.key: c.value})
		if why := ignoredLimit(object, nil); (why != "") != c.refused {
			t.Errorf("%+v: got %q", c, why)
		}
	}
}
