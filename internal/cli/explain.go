package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/fleetnet/fleetnet/internal/cli/internal/explain"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain SERVICE",
		Short: "Name the broken hop between a service's pods and its callers",
		Long: `Walk a service's agents, Service, pods, export, hub, import, slices, DNS and load balancer, as the cluster
of --context sees them. It names the first broken hop with its remedy, and then exits with 3.

For a Service with the import annotation, it follows the service that is imported.

Run it in the cluster where calls fail. With --hub-context it also sees the other clusters' exports, and Traffic Manager.`,
		Example: `  kubectl fleetnet explain web -n shop
  kubectl fleetnet explain web -n shop --context east --hub-context hub`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeServices,
		RunE: func(command *cobra.Command, args []string) error {
			in, err := a.gather(command.Context(), args[0])
			if err != nil {
				return err
			}
			report := explain.Check(in)
			if err := a.print(report); err != nil || report.FirstBroken == nil {
				return err
			}
			return errBroken
		},
	}
}

// gather takes a hub that does not answer for a finding, not a failure.
func (a *app) gather(ctx context.Context, arg string) (in explain.Input, err error) {
	if in.Service, err = a.service(arg); err != nil {
		return in, err
	}
	// The Service may be filled from a service of another name.
	scope := observed.Scope{Namespace: in.Service.Namespace}
	member, err := a.member()
	if err != nil {
		return in, err
	}
	if in.Member, err = observed.ReadMember(ctx, member, a.systemNamespace, scope); err != nil {
		return in, err
	}
	if err := in.Member.ReadNetwork(ctx, member); err != nil || !a.hasHub() {
		return in, err
	}
	hub, err := a.hub()
	if err != nil {
		return in, err
	}
	in.Hub, in.HubError = observed.ReadHub(ctx, hub, scope)
	if errors.Is(in.HubError, observed.ErrNotAHub) || ctx.Err() != nil {
		return in, in.HubError
	}
	if in.HubError == nil {
		in.TrafficManager = observed.ReadTrafficManager(ctx, hub, in.Service.Namespace)
	}
	return in, nil
}
