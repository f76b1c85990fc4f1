package fillservice

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

func TestPortsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"80":                     ":80/TCP",
		"HTTP:80 dns:53/udp":     "http:80/TCP dns:53/UDP",
		"a:53/UDP b:53/tcp":      "a:53/UDP b:53/TCP",
		"80:8080":                "without a target port",
		"http":                   "a number from 1 to 65535",
		"0":                      "a number from 1 to 65535",
		"65536":                  "a number from 1 to 65535",
		"80/http":                "must be TCP, UDP or SCTP",
		"my_port:80":             "only letters, digits and hyphens",
		"80 https:443":           "needs the name",
		"http:80 http:81":        "an earlier port",
		"http:80 another:80/tcp": "an earlier port",
	} {
		ports, err := ParsePorts(strings.Fields(typed))
		got := fmt.Sprint(err)
		for _, port := range ports {
			got += fmt.Sprintf(" %s:%d/%s", port.Name, port.Port, port.Protocol)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", typed, got, want)
		}
	}
}

func TestANewServiceIsValidWhereTheExportersPortsDiffer(t *testing.T) {
	spec := newService(types.NamespacedName{}, netv1alpha1.ServiceProperties{
		Ports:      []netv1alpha1.ServicePort{{Port: 80, Protocol: "TCP"}, {Name: "admin", Port: 81, Protocol: "TCP"}},
		IPFamilies: []corev1.IPFamily{corev1.IPv6Protocol, corev1.IPv4Protocol},
	}).Spec
	if spec.Ports[0].Name != "tcp-80" || len(spec.IPFamilies) > 0 || *spec.IPFamilyPolicy != corev1.IPFamilyPolicyPreferDualStack {
		t.Errorf("the spec is %+v", spec)
	}
}

func TestAnExternalNameServiceIsNotAnnotated(t *testing.T) {
	err := Request{}.refuse(&corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName}})
	if err == nil || !strings.Contains(err.Error(), "ExternalName") {
		t.Errorf("the error is %v", err)
	}
}
