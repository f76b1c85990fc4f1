package upgrade_test

import (
	"fmt"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestThePluginSaysWhatTheReleasesProgramsCannotDo(t *testing.T) {
	fleet := fleettest.Start(t, localfleet.Options{Members: 2, Release: lastRelease(t), Without: []localfleet.Program{localfleet.FakeAzure}})
	ctx, importer := t.Context(), fleet.Member(2)
	says := func(command string, code int, phrase string) {
		t.Helper()
		fleettest.Eventually(t, func() error {
			streams, _, out, errOut := genericiooptions.NewTestIOStreams()
			got := cli.Run(ctx, append(strings.Fields("kubectl-fleetnet "+command), "--kubeconfig="+fleet.Kubeconfig), streams)
			if printed := errOut.String() + out.String(); got != code || !strings.Contains(printed, phrase) {
				return fmt.Errorf("want exit code %d and %q, but %s exited with %d:\n%s", code, phrase, command, got, printed)
			}
			return nil
		})
	}
	for _, member := range fleet.Members {
		service := localfleet.Service("default", "web")
		fleettest.Ensure(t, member, service, localfleet.EndpointSlice(service, member.NewPodIP()), localfleet.ServiceExport("default", "web"))
	}
	fleettest.Ensure(t, importer, localfleet.ServiceImport("default", "web"))
	says("explain web -n default --context member-2", 0, "go to 2 ready")

	says("import web -n default --context member-2 --name front --timeout 1s", 4, "too old to fill")
	says("explain front -n default --context member-2", 3, "Fill (NotFilled)")
	says("drain member-1 --context hub --timeout 1s", 4, "hub-net has not taken up the change")

	fleettest.Must(t, fleet.UpgradeCRDs(ctx, fleet.Hub))
	fleettest.Must(t, fleet.UpgradeRoles(ctx, fleet.Hub))
	fleettest.Must(t, fleet.Upgrade(ctx, fleet.HubNet))
	says("drain member-1 --context hub", 3, "member-2: member-net is too old to confirm")
	fleettest.Eventually(t, func() error {
		var active discoveryv1.EndpointSliceList
		fleettest.Must(t, importer.List(ctx, &active, client.MatchingLabels{netv1alpha1.LabelTraffic: string(netv1alpha1.TrafficActive)}))
		if len(active.Items) != 1 || active.Items[0].Labels[netv1alpha1.LabelSourceCluster] != importer.Name {
			return fmt.Errorf("the released importer has not given way: %+v", active.Items)
		}
		return nil
	})
}
