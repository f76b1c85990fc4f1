package upgrade_test

import (
	"fmt"
	"slices"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestUpgradingOneMemberLetsItExportNodesToTheReleasesHubAndImporter(t *testing.T) {
	fleet := fleettest.Start(t, localfleet.Options{
		Members: 2, Release: lastRelease(t), Without: []localfleet.Program{localfleet.FakeAzure, localfleet.MCS},
	})
	exporter, importer := fleet.Member(1), fleet.Member(2)
	fleettest.Must(t, fleet.UpgradeRoles(t.Context(), exporter.Cluster))
	fleettest.Must(t, fleet.Upgrade(t.Context(), exporter.Net))

	namespace := fleettest.Namespace(t, exporter, importer)
	service, export := localfleet.Service(namespace, "web"), localfleet.ServiceExport(namespace, "web")
	slice := localfleet.EndpointSlice(service, "10.244.0.4")
	slice.Endpoints[0].NodeName = new("node")
	fleettest.Must(t, exporter.Create(t.Context(), localfleet.Node("node", "10.1.0.4")))
	fleettest.Ensure(t, importer, localfleet.ServiceImport(namespace, "web"))

	for _, step := range [][2]string{{"pods", "10.244.0.4"}, {"nodes", "10.1.0.4"}, {"pods", "10.244.0.4"}} {
		export.Annotations = map[string]string{netv1alpha1.AnnotationEndpoints: step[0]}
		fleettest.Ensure(t, exporter, service, slice, export)
		fleettest.Eventually(t, func() error {
			var imported discoveryv1.EndpointSliceList
			err := importer.List(t.Context(), &imported, client.InNamespace(namespace))
			var addresses []string
			for _, slice := range imported.Items {
				for _, endpoint := range slice.Endpoints {
					addresses = append(addresses, endpoint.Addresses...)
				}
			}
			if err == nil && !slices.Equal(addresses, step[1:]) {
				err = fmt.Errorf("an export of %s arrives as %v", step[0], addresses)
			}
			return err
		})
	}
}
