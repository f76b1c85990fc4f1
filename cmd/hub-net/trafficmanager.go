package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/cloud/azure/azconfig"
	azure "github.com/fleetnet/fleetnet/cloud/azure/trafficmanager"
	"github.com/fleetnet/fleetnet/controllers/hub/trafficmanager"
	"github.com/fleetnet/fleetnet/internal/program"
)

type trafficManagerFlags struct {
	cloudConfig string
	groups      string
	resync      time.Duration
}

func newTrafficManagerCommand() *cobra.Command {
	var f trafficManagerFlags
	command := program.NewCommand("traffic-manager", "Keep Azure Traffic Manager profiles in front of exported services", f.run)
	command.Flags().StringVar(&f.cloudConfig, "cloud-config", "", "The Azure cloud config. It needs only a subscription and a way to sign in.")
	command.Flags().DurationVar(&f.resync, "azure-resync-period", time.Minute,
		"How often Azure is read again, to repair changes made by others.")
	command.Flags().StringVar(&f.groups, trafficmanager.FlagGroups, trafficmanager.AnyGroup,
		"The resource groups in which members may name public IPs, each as MEMBER=GROUP or GROUP. A hub namespace's annotation overrides it.")
	return command
}

func (f *trafficManagerFlags) run(ctx context.Context, common *program.Options) error {
	if f.cloudConfig == "" {
		return errors.New("--cloud-config is missing; name a file with a subscription and a way to sign in")
	}
	if f.resync < time.Second {
		return fmt.Errorf("--azure-resync-period is %s, but it must be at least 1s", f.resync)
	}
	groups, err := trafficmanager.ParseDefaultGroups(f.groups)
	if err != nil {
		return err
	}
	config, err := azconfig.LoadAccount(f.cloudConfig)
	if err != nil {
		return err
	}
	for _, warning := range config.Warnings {
		ctrl.LoggerFrom(ctx).Info("Ignoring a key of the cloud config", "cause", warning)
	}
	client, err := azure.New(ctx, config, f.resync, metrics.Registry)
	if err != nil {
		return err
	}
	mgr, err := common.NewManager(ctrl.Options{Cache: trafficmanager.CacheOptions()})
	if err != nil {
		return err
	}
	if err := program.WaitForKinds(ctx, mgr,
		&clusterv1beta1.InternalMemberCluster{}, &netv1beta1.TrafficManagerProfile{}, &netv1beta1.TrafficManagerBackend{}); err != nil {
		return err
	}
	if err := trafficmanager.Setup(ctx, mgr, client, trafficmanager.Options{Resync: f.resync, Groups: groups}); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
