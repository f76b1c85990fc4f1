package localfleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// Program names one kind of process in a fleet.
type Program string

// The programs that a fleet runs.
const (
	Etcd      Program = "etcd"
	APIServer Program = "kube-apiserver"
	HubNet    Program = "hub-net"
	// Membership is "hub-net membership", which runs only with Options.ClusterAPI.
	Membership Program = "membership"
	// TrafficManager is "hub-net traffic-manager", which runs only with Options.TrafficManager.
	TrafficManager Program = "traffic-manager"
	MemberNet      Program = "member-net"
	MCS            Program = "mcs"
	FakeAzure      Program = "fake-azure"
)

func (p Program) mainPackage() string {
	if p == FakeAzure {
		return "./test/fake-azure/cmd/fake-azure"
	}
	return "./cmd/" + string(p)
}

// maxMembers is how many members there are pod subnets for.
const maxMembers = 16

// Options describes a fleet. The zero value is a hub with hub-net, the fake Azure and no members.
type Options struct {
	// Members is how many members there are, called member-1 and so on.
	Members int
	// Bare gives API servers alone: no CRDs, roles, programs or Azure.
	Bare bool
	// Without lists programs that do not run; the CRDs are installed all the same. Without
	// FakeAzure, mcs has no cloud config and so uses node mode.
	Without []Program
	// Flags adds flags to every process of a program. They come last, so they override the fleet's own.
	Flags map[Program][]string

	// Kubernetes gives clusters, by name, a minor version such as "1.31"; KubernetesVersions lists them. It may name
	// clusters that AddCluster starts later. The others run $FLEETNET_KUBERNETES, or else the newest.
	Kubernetes map[string]string

	// ClusterAPI makes the members join through Cluster objects. The provider then installs their CRDs, roles and
	// credentials, and each program runs for as long as its Deployment exists. Without it, the fleet does all that
	// by hand, which is quicker and leaves tests free to change it.
	ClusterAPI bool
	// InstallProvider replaces the fleet's own way of installing Cluster API's CRDs and the provider on each hub.
	InstallProvider func(ctx context.Context, hub *Cluster) error

	// TrafficManager gives the first hub its two kinds and its program.
	TrafficManager bool
	// HubIsMember makes the hub's cluster that of member-1 too.
	HubIsMember bool
	// SecondHub adds hub-2, set up like the hub and without members.
	SecondHub bool
	// Heartbeat is the members' heartbeat period, in whole seconds. The default is 10 s.
	Heartbeat time.Duration
	// DeclarePodRanges tells the hub each member's pod ranges, so that it refuses endpoints outside them.
	DeclarePodRanges bool
	// DirectToHub spares the members the cost of their Links, which then cut nothing.
	DirectToHub bool
	// AuditWrites records the programs' writes, for WritesSince.
	AuditWrites bool

	// Release makes the fleet start with an earlier release. UpgradeCRDs, UpgradeRoles and Upgrade then bring in
	// the checkout's parts one at a time.
	Release *Release

	// Dir holds the kubeconfig, logs and state, and replaces those of an earlier fleet. The default is a
	// temporary folder that Close removes.
	Dir string
	// BinDir holds ready-made programs. The default is $FLEETNET_BIN_DIR; without that they are built.
	BinDir string
	// Progress gets a line for each step of the start.
	Progress io.Writer
}

func (o *Options) complete() error {
	o.Heartbeat = cmp.Or(o.Heartbeat, 10*time.Second)
	o.BinDir = cmp.Or(o.BinDir, os.Getenv("FLEETNET_BIN_DIR"))
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	if o.InstallProvider == nil {
		o.InstallProvider = installProvider
	}
	switch {
	case o.ClusterAPI && !o.runs(HubNet):
		return errors.New("ClusterAPI needs hub-net")
	case o.ClusterAPI && o.Release != nil:
		return errors.New("a fleet with ClusterAPI cannot start with an earlier release")
	case o.TrafficManager && (!o.runs(HubNet) || !o.runs(FakeAzure) || o.Release != nil):
		return errors.New("TrafficManager needs the checkout's hub-net, and the fake Azure")
	case o.Members < 0 || o.Members > maxMembers:
		return fmt.Errorf("a local fleet has 0 to %d members, not %d", maxMembers, o.Members)
	case o.HubIsMember && o.Members == 0:
		return errors.New("HubIsMember needs at least one member")
	case o.Heartbeat < time.Second || o.Heartbeat%time.Second != 0:
		return fmt.Errorf("the heartbeat must be a whole number of seconds, not %s", o.Heartbeat)
	case slices.Contains(o.Without, Etcd) || slices.Contains(o.Without, APIServer):
		return errors.New("a fleet cannot run without etcd or API servers")
	}
	return nil
}

// kubernetesOf returns a cluster's minor version, which is empty for the default.
func (o *Options) kubernetesOf(cluster string) string {
	return cmp.Or(o.Kubernetes[cluster], defaultKubernetes())
}

func defaultKubernetes() string { return os.Getenv("FLEETNET_KUBERNETES") }

func (o *Options) runs(program Program) bool {
	return !o.Bare && !slices.Contains(o.Without, program)
}
