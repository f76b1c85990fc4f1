package servicefill

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/importslices"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/rules/fill"
)

type exporter = netv1alpha1.ClusterStatus

// scene is a Service in the cluster "here", which imports web. Each exporter has one ready pod.
type scene struct {
	filled

	imported imports.Import
}

func newScene(name string, exporters ...exporter) *scene {
	s := &scene{}
	s.service = &corev1.Service{}
	s.service.Name, s.service.Spec.IPFamilies = name, []corev1.IPFamily{corev1.IPv4Protocol}
	s.service.Spec.Ports = []corev1.ServicePort{{Name: "front", Protocol: corev1.ProtocolTCP, Port: 80}}
	s.Settings = fill.Settings{Import: "web", Ports: []fill.Port{{Name: "front", From: "http"}}}
	s.imported.Decided, s.imported.Recovery.Members = true, map[string]hubrecovery.State{}
	s.imported.Service.Clusters, s.imported.Service.IPFamilies = exporters, s.service.Spec.IPFamilies
	s.imported.Service.Ports = []netv1alpha1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}}
	for _, e := range exporters {
		s.imported.Recovery.Members[e.Cluster] = hubrecovery.Synced
	}
	return s
}

func (s *scene) selectsAPod() {
	s.service.Spec.Selector = map[string]string{"app": "web"}
	s.own = []*discoveryv1.EndpointSlice{{
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("front")}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"own"}}},
	}}
}

// fill gives the Service its slices, and returns their pods. Each pod's address is its cluster's name.
func (s *scene) fill() string {
	var delivered []*netv1alpha1.EndpointSliceImport
	for _, e := range s.imported.Service.Clusters {
		record := &netv1alpha1.EndpointSliceImport{}
		record.Name, record.Spec.EndpointSliceReference.ClusterID, record.Spec.AddressType = e.Cluster, e.Cluster, discoveryv1.AddressTypeIPv4
		record.Spec.Endpoints = []netv1alpha1.Endpoint{{Addresses: []string{e.Cluster}}}
		record.Spec.Ports = []netv1alpha1.EndpointPort{{Name: "http", Protocol: corev1.ProtocolTCP, ServicePort: 80, Port: 8080}}
		delivered = append(delivered, record)
	}
	s.slices = s.wanted(importslices.NewSources(s.imported, "here", delivered, time.Time{}), s.slices, time.Time{})
	var pods []string
	for _, slice := range s.slices {
		pods = append(pods, slice.Endpoints[0].Addresses[0])
	}
	slices.Sort(pods)
	return fmt.Sprint(pods)
}

func TestWhichClustersFillAService(t *testing.T) {
	here, east, standby := exporter{Cluster: "here"}, exporter{Cluster: "east"}, exporter{Cluster: "standby", Priority: 1}
	for name, test := range map[string]struct {
		service     string
		hasSelector bool
		affinity    netv1alpha1.Affinity
		exporters   []exporter
		want        string
	}{
		"without a selector, this one too":       {"front", false, "", []exporter{here, east, standby}, "[east here]"},
		"with one, only others":                  {"front", true, "", []exporter{here, east}, "[east]"},
		"the exported Service has its own pods":  {"web", false, "", []exporter{here, east}, "[east]"},
		"exported own pods keep a standby out":   {"web", true, "", []exporter{here, standby}, "[]"},
		"another Service's export does not":      {"front", true, "", []exporter{here, standby}, "[standby]"},
		"own pods suffice under local affinity":  {"front", true, "Local", []exporter{east}, "[]"},
		"but not while this cluster is drained":  {"web", true, "Local", []exporter{{Cluster: "here", Draining: true}, east}, "[east]"},
		"a drained cluster gives way to them":    {"front", true, "", []exporter{{Cluster: "east", Draining: true}}, "[]"},
		"and so does a stale one":                {"front", true, "", []exporter{{Cluster: "east", Stale: true}}, "[]"},
		"without them a drained cluster is used": {"front", false, "", []exporter{{Cluster: "east", Draining: true}}, "[east]"},
	} {
		s := newScene(test.service, test.exporters...)
		if s.imported.Service.Affinity = test.affinity; test.hasSelector {
			s.selectsAPod()
		}
		if got := s.fill(); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

// The derived Service has no copy of a stale exporter's slice while a live one serves.
func TestALostHubLeavesAServiceItsStaleExporter(t *testing.T) {
	s := newScene("canary", exporter{Cluster: "east", Stale: true}, exporter{Cluster: "west"})
	s.Clusters = []string{"east"}
	before := s.fill()
	s.imported.Decided, s.imported.Recovery, s.last = false, hubrecovery.Status{}, s.Settings
	if after := s.fill(); before != "[east]" || after != before || *s.slices[0].Ports[0].Name != "front" {
		t.Errorf("the Service had %s, and has %s", before, after)
	}
}
