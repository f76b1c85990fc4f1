// Package localfleet runs a whole fleet on one machine, without root or containers: a real kube-apiserver
// for the hub and for each member, the product's real programs under the roles that it ships, and a fake
// Azure. It is behind `make fleet-up`, the demo, the integration tests and the benchmarks.
//
// There is no controller manager and no kubelet. Whoever uses a fleet writes EndpointSlices directly, owner
// references collect nothing, and a deleted namespace stays until Cluster.FinalizeNamespace.
//
// Each fleet has its own folder and ports, so several can run at once. Package fleettest adapts it to go test.
// Both serve this repository's own tests, and may change in any release.
package localfleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"

	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

// Fleet is a running local fleet.
type Fleet struct {
	// Dir is the fleet's folder.
	Dir string
	// Kubeconfig is the path of a kubeconfig with an administrator's context for each cluster.
	Kubeconfig string

	Hub *Cluster
	// HubNet is the hub's program, or nil if it does not run.
	HubNet *Process
	// Membership is the hub's process hub-membership, or nil without Options.ClusterAPI.
	Membership *Process
	// TrafficManager is the hub's process hub-traffic-manager, or nil without Options.TrafficManager.
	TrafficManager *Process
	// TrafficManagerClientID is its identity in the fake Azure.
	TrafficManagerClientID string
	// SecondHub is nil unless Options.SecondHub is set.
	SecondHub *Cluster
	Members   []*Member
	// Azure controls the fake Azure. It is nil if that does not run.
	Azure *fakeazure.Client

	options    Options
	scheme     *runtime.Scheme
	binaries   map[Program]string
	apiServers map[string]string // Paths, by minor version.
	supervisor *supervisor
	ports      portPool
	etcd       etcd
	programs   []*program
	kubelet    *kubelet

	mu       sync.Mutex
	clusters []*Cluster
	pods     map[*Pod]struct{}
}

// Start starts a fleet and returns once all its members have joined. The context bounds only the start:
// the fleet runs until Close, or until the calling process ends.
func Start(ctx context.Context, options Options) (*Fleet, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	f := &Fleet{options: options, binaries: map[Program]string{}, apiServers: map[string]string{}, pods: map[*Pod]struct{}{}}
	if err := f.start(ctx); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fleet) start(ctx context.Context) (err error) {
	if f.scheme, err = newScheme(); err != nil {
		return err
	}
	if err := f.makeDir(); err != nil {
		return err
	}
	if err := f.findBinaries(ctx); err != nil {
		return err
	}
	if f.supervisor, err = newSupervisor(f.LogDir()); err != nil {
		return err
	}
	if err := f.startClusters(ctx); err != nil {
		return err
	}
	if f.options.Bare {
		return nil
	}
	if f.options.runs(FakeAzure) {
		f.progress("Starting the fake Azure")
		if err := f.startAzure(ctx); err != nil {
			return err
		}
	}
	return f.startProduct(ctx)
}

func (f *Fleet) makeDir() (err error) {
	if f.options.Dir == "" {
		f.Dir, err = os.MkdirTemp("", "localfleet-")
	} else {
		f.Dir, err = filepath.Abs(f.options.Dir)
	}
	if err != nil {
		return err
	}
	f.Kubeconfig = filepath.Join(f.Dir, "kubeconfig")
	for _, old := range []string{f.statePath(), f.LogDir(), filepath.Join(f.Dir, azureURLFile), filepath.Join(f.Dir, azureCAFile)} {
		if err := os.RemoveAll(old); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(f.statePath(), 0o700), os.MkdirAll(f.LogDir(), 0o700))
}

func (f *Fleet) startClusters(ctx context.Context) (err error) {
	if err := f.startEtcd(ctx); err != nil {
		return err
	}
	if f.Hub, err = f.newCluster("hub"); err != nil {
		return err
	}
	if f.options.SecondHub {
		if f.SecondHub, err = f.newCluster("hub-2"); err != nil {
			return err
		}
	}
	for number := 1; number <= f.options.Members; number++ {
		member, err := f.newMember(number)
		if err != nil {
			return err
		}
		f.Members = append(f.Members, member)
	}
	f.progress("Starting %d API servers", len(f.clusters))
	return inParallel(ctx, f.Clusters(), func(ctx context.Context, cluster *Cluster) error { return cluster.APIServer.Start(ctx) })
}

// Close ends every process of the fleet, and removes its folder unless Options.Dir named it.
func (f *Fleet) Close() error {
	f.kubelet.close()
	if f.supervisor != nil {
		f.supervisor.close()
	}
	for _, member := range f.Members {
		member.Link.close()
	}
	f.closePods()
	f.ports.release()
	if f.Dir == "" {
		return nil
	}
	if f.options.Dir == "" {
		return os.RemoveAll(f.Dir)
	}
	return os.RemoveAll(f.statePath())
}

// Member returns member-NUMBER; the first is 1.
func (f *Fleet) Member(number int) *Member { return f.Members[number-1] }

// Clusters returns every cluster, the hub first.
func (f *Fleet) Clusters() []*Cluster {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.clusters)
}

func (f *Fleet) hubs() []*Cluster {
	if f.SecondHub == nil {
		return []*Cluster{f.Hub}
	}
	return []*Cluster{f.Hub, f.SecondHub}
}

// Processes returns every process, running or not, by name.
func (f *Fleet) Processes() []*Process { return f.supervisor.all() }

// Process returns the process with a name such as hub-apiserver, hub-net, member-1-apiserver,
// member-1-net, member-1-mcs or fake-azure.
func (f *Fleet) Process(name string) (*Process, error) {
	var names []string
	for _, process := range f.Processes() {
		if process.Name == name {
			return process, nil
		}
		names = append(names, process.Name)
	}
	return nil, fmt.Errorf("the fleet has no process %q; it has %s", name, strings.Join(names, ", "))
}

// LogDir returns the folder with each process's output.
func (f *Fleet) LogDir() string { return filepath.Join(f.Dir, "logs") }

func (f *Fleet) statePath(elements ...string) string {
	return filepath.Join(append([]string{f.Dir, "state"}, elements...)...)
}

func (f *Fleet) progress(format string, args ...any) {
	_, _ = fmt.Fprintf(f.options.Progress, format+"\n", args...)
}

// inParallel calls do for all items at once, and cancels the rest when one fails.
func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}
