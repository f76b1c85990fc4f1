package upgrade_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestUpgradingTheHubLastLeavesMinReadyReportedAndThenInForce(t *testing.T) {
	fleet := fleettest.Start(t, localfleet.Options{
		Members: 1, Release: lastRelease(t), Without: []localfleet.Program{localfleet.FakeAzure, localfleet.MCS},
	})
	member := fleet.Member(1)
	fleettest.Must(t, fleet.UpgradeRoles(t.Context(), member.Cluster))
	fleettest.Must(t, fleet.Upgrade(t.Context(), member.Net))
	namespace := fleettest.Namespace(t, member)
	export := localfleet.ServiceExport(namespace, "web")
	export.Annotations = map[string]string{netv1alpha1.AnnotationMinReady: "3"}
	fleettest.Ensure(t, member, localfleet.Service(namespace, "web"), export)
	awaitWarning := func(want bool) {
		t.Helper()
		fleettest.Eventually(t, func() error {
			err := member.Get(t.Context(), client.ObjectKeyFromObject(export), export)
			degraded := meta.FindStatusCondition(export.Status.Conditions, netv1alpha1.ConditionDegraded)
			if warns := degraded != nil && strings.Contains(degraded.Message, "does not store min-ready"); err == nil && warns != want {
				err = fmt.Errorf("the export has the conditions %v", export.Status.Conditions)
			}
			return err
		})
	}
	awaitWarning(true)

	fleettest.Must(t, fleet.UpgradeCRDs(t.Context(), fleet.Hub))
	awaitWarning(false)
	var records netv1alpha1.InternalServiceExportList
	fleettest.Must(t, fleet.Hub.List(t.Context(), &records))
	if got := records.Items[0].Spec.MinReady; got != 3 {
		t.Errorf("the hub has min-ready %d", got)
	}
}
