// Command hub-net runs fleetnet's controllers on the hub cluster.
package main

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	"github.com/fleetnet/fleetnet/controllers/hub"
	"github.com/fleetnet/fleetnet/internal/program"
)

func main() {
	var options hub.Options
	command := program.NewCommand("hub-net", "Merge the members' exports and hand them to importers",
		func(ctx context.Context, common *program.Options) error {
			mgr, err := common.NewManager(ctrl.Options{})
			if err != nil {
				return err
			}
			// Membership, or KubeFleet, installs this kind, and may start later.
			if err := program.WaitForKinds(ctx, mgr, &clusterv1beta1.InternalMemberCluster{}); err != nil {
				return err
			}
			if err := hub.Setup(ctx, mgr, options, common.SystemNamespace); err != nil {
				return err
			}
			return mgr.Start(ctx)
		})
	options.AddFlags(command.Flags())
	command.AddCommand(newMembershipCommand(), newTrafficManagerCommand())
	program.Main(command)
}
