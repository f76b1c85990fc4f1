package localfleet

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
)

// program is one of the product's programs on one cluster: what a Deployment is in a real fleet.
type program struct {
	binary  Program
	cluster *Cluster
	// role names the program's service account and its folder in config/rbac.
	role string
	// args and env are what is particular to it.
	args, env []string
	// namespace has its lease and service account. The default is SystemNamespace.
	namespace string
	// credential is the path of an agent's hub kubeconfig.
	credential string
}

func (p *program) kubeconfigName() string { return p.role + ".kubeconfig" }

// startProduct installs the product, starts its programs and waits until the members have joined.
func (f *Fleet) startProduct(ctx context.Context) error {
	if err := f.deployHubs(); err != nil {
		return err
	}
	if f.options.TrafficManager {
		if err := f.deployTrafficManager(ctx); err != nil {
			return err
		}
	}
	for _, member := range f.Members {
		if err := f.deployAgents(ctx, member); err != nil {
			return err
		}
	}
	f.progress("Installing the CRDs and roles")
	if err := inParallel(ctx, f.Clusters(), f.install); err != nil {
		return err
	}
	if err := f.Join(ctx, f.Members...); err != nil {
		return err
	}

	f.progress("Starting the programs")
	if f.options.ClusterAPI {
		f.startKubelet()
	}
	programs := slices.DeleteFunc(f.Processes(), func(process *Process) bool { return process.program == nil })
	err := inParallel(ctx, programs, func(ctx context.Context, process *Process) error {
		if !f.options.ClusterAPI {
			if err := process.Start(ctx); err != nil {
				return err
			}
		}
		return process.WaitReady(ctx)
	})
	if err != nil {
		return err
	}
	f.progress("Waiting for the members to join")
	return f.waitJoined(ctx)
}

func (f *Fleet) deployHubs() (err error) {
	if f.HubNet, f.Membership, err = f.deployHub(f.Hub); err != nil || f.SecondHub == nil {
		return err
	}
	_, _, err = f.deployHub(f.SecondHub)
	return err
}

func (f *Fleet) deployHub(hub *Cluster) (hubNet, membership *Process, err error) {
	if !f.options.ClusterAPI {
		hubNet, err = f.deploy(hub.Name+"-net", &program{binary: HubNet, cluster: hub, role: "hub-net"})
		return hubNet, nil, err
	}
	hubProgram := &program{binary: HubNet, cluster: hub, role: "hub-net", namespace: manifests.HubNamespace}
	if hubNet, err = f.deploy(hub.Name+"-net", hubProgram); err != nil {
		return nil, nil, err
	}
	f.binaries[Membership] = f.binaries[HubNet]
	membership, err = f.deploy(hub.Name+"-membership", &program{
		binary: Membership, cluster: hub, role: "membership", namespace: manifests.HubNamespace,
		args: []string{"membership", "--cluster-api", "--fleet-system-namespace=" + manifests.HubNamespace},
	})
	return hubNet, membership, err
}

func (f *Fleet) deployAgents(ctx context.Context, member *Member) (err error) {
	toHub := []string{"--member-name=" + member.Name, "--hub-kubeconfig=" + member.HubKubeconfig()}
	member.Net, err = f.deploy(member.Name+"-net", &program{
		binary: MemberNet, cluster: member.Cluster, role: "member-net", args: toHub, credential: member.HubKubeconfig(),
	})
	if err != nil {
		return err
	}

	// The empty path keeps mcs from looking for this machine's own cloud config.
	cloudConfig, cloudEnv := "", []string(nil)
	if f.Azure != nil {
		cloudConfig = member.CloudConfig()
		if cloudEnv, err = f.writeCloudConfig(ctx, member); err != nil {
			return err
		}
	}
	member.MCS, err = f.deploy(member.Name+"-mcs", &program{
		binary: MCS, cluster: member.Cluster, role: "mcs", args: append(slices.Clone(toHub), "--cloud-config="+cloudConfig), env: cloudEnv,
		credential: member.HubKubeconfig(),
	})
	return err
}

// deploy adds a program and its first replica, unless the options leave it out. It starts nothing.
func (f *Fleet) deploy(name string, p *program) (*Process, error) {
	if !f.options.runs(p.binary) {
		return nil, nil
	}
	p.namespace = cmp.Or(p.namespace, SystemNamespace)
	f.programs = append(f.programs, p)
	return f.addReplica(name, p)
}

func (f *Fleet) addReplica(name string, p *program) (*Process, error) {
	metrics, err := f.ports.address()
	if err != nil {
		return nil, err
	}
	health, err := f.ports.address()
	if err != nil {
		return nil, err
	}
	common := []string{
		"--kubeconfig=" + p.cluster.path(p.kubeconfigName()),
		"--leader-elect",
		"--leader-election-namespace=" + p.namespace,
		"--metrics-bind-address=" + metrics,
		"--health-probe-bind-address=" + health,
	}
	return f.supervisor.add(&Process{
		Name:       name,
		MetricsURL: "http://" + metrics + "/metrics",
		HealthURL:  "http://" + health,
		program:    p,
		command: command{
			path:  f.firstBinary(p.binary),
			args:  slices.Concat(p.args, common, f.options.Flags[p.binary]),
			env:   p.env,
			ready: answersOK(http.DefaultClient, "http://"+health+"/readyz"),
		},
	})
}

// StartStandby starts one more replica of a program, called NAME-standby, and waits until it is ready.
func (f *Fleet) StartStandby(ctx context.Context, of *Process) (*Process, error) {
	if of.program == nil {
		return nil, fmt.Errorf("%s elects no leader, so it can have no standby", of.Name)
	}
	standby, err := f.addReplica(of.Name+"-standby", of.program)
	if err != nil {
		return nil, err
	}
	if err := standby.Start(ctx); err != nil {
		return nil, err
	}
	return standby, standby.WaitReady(ctx)
}
