//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// kubeletSysctls are the settings that the kubelet insists on. It finds them in
// plain files, mounted over the real ones.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// nodeFiles maps each of a node's templates to where it is written.
var nodeFiles = map[string]string{
	"containerd.toml": "containerd.toml",
	"kubelet.yaml":    "kubelet.yaml",
	"pods.conflist":   "cni/pods.conflist",
	"runc.sh":         "runc.sh",
}

// runNode runs one node's programs until one of them ends.
func runNode(o options, id string) error {
	var nodes []node
	for _, c := range clusters {
		nodes = append(nodes, c.Nodes()...)
	}
	i := slices.IndexFunc(nodes, func(n node) bool { return n.ID() == id })
	if i < 0 {
		return fmt.Errorf("no node is called %s", id)
	}
	n := nodes[i]
	if err := o.prepareNode(n); err != nil {
		return fmt.Errorf("preparing %s: %w", n.hostname(), err)
	}
	clientset, err := o.clientset(n.cluster)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(context.Background())
	state := func(file string) string { return o.path("state", n.Name, file) }
	start := func(argv ...string) { group.Go(func() error { return daemon(ctx, o.path("logs", id), argv...) }) }
	kubeconfig := "--kubeconfig=" + state("kubeconfig")
	hasControlPlane := n == n.ControlPlane()

	start("containerd", "--config", o.path("state", id, "containerd.toml"))
	if hasControlPlane {
		start("etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync", "--log-level=warn")
		start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
			"--advertise-address="+n.Address().V4, "--service-cluster-ip-range="+n.Services().String(),
			"--tls-cert-file="+state("serving.crt"), "--tls-private-key-file="+state("serving.key"),
			"--token-auth-file="+state("tokens.csv"), "--authorization-mode=RBAC",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+state("accounts.key"), "--service-account-signing-key-file="+state("accounts.key"),
			"--kubelet-preferred-address-types=InternalIP", "--enable-priority-and-fairness=false")
	}
	group.Go(func() error {
		if err := o.importImages(ctx); err != nil {
			return err
		}
		err := await(ctx, "the API server of "+n.Name, func(ctx context.Context) error {
			return clientset.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		})
		if err != nil {
			return err
		}
		if hasControlPlane {
			start("kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0",
				"--root-ca-file="+state("serving.crt"), "--service-account-private-key-file="+state("accounts.key"),
				"--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins", "--kube-api-qps=200", "--kube-api-burst=400",
				// Only those that the tests need: the others poll, and a starved node must not be evicted.
				"--controllers=deployment,replicaset,statefulset,job,endpointslice,namespace,garbagecollector,"+
					"serviceaccount,serviceaccount-token,root-ca-cert-publisher,clusterrole-aggregation,disruption,nodelifecycle",
				"--node-monitor-grace-period=10m")
			start("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")
		}
		start("kubelet", kubeconfig, "--config="+o.path("state", id, "kubelet.yaml"), "--node-ip="+n.Address().String(),
			"--node-labels="+n.labels(), "--housekeeping-interval=1m")
		start("kube-proxy", kubeconfig, "--proxy-mode=nftables", "--cluster-cidr="+n.Pods().String(),
			"--conntrack-max-per-core=0", "--oom-score-adj=0")
		return nil
	})
	return group.Wait()
}

// labels has the label by which AKS marks an overlay's nodes. As there, a Node does not state its pod range.
func (n node) labels() string {
	if n.Overlay {
		return "kubernetes.azure.com/podnetwork-type=overlay"
	}
	return ""
}

func (o options) prepareNode(n node) error {
	errs := []error{
		unix.Sethostname([]byte(n.hostname())),
		// The kubelet's volume mounts must reach the containers. They go no further: init made the parent private.
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""),
		os.MkdirAll(o.path("logs", n.ID()), 0o755),
		os.MkdirAll(o.path("state", n.ID(), "cni"), 0o755),
	}
	for _, dir := range privateDirs {
		errs = append(errs, mount("tmpfs", dir))
	}
	for name, value := range kubeletSysctls {
		file := filepath.Join("/run", strings.ReplaceAll(name, "/", "."))
		errs = append(errs, os.WriteFile(file, []byte(value), 0o644), bind(file, "/proc/sys/"+name))
	}
	for name, file := range nodeFiles {
		text, err := o.render(n, name)
		errs = append(errs, err, os.WriteFile(o.path("state", n.ID(), file), text, 0o700))
	}
	return errors.Join(errs...)
}

func (o options) importImages(ctx context.Context) error {
	dir := filepath.Join(o.assets, "images")
	archives, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	ctr := []string{"ctr", "--address=/run/containerd/containerd.sock", "--namespace=k8s.io"}
	if err := await(ctx, "containerd", func(ctx context.Context) error { return quietly(ctx, nil, append(ctr, "version")...) }); err != nil {
		return err
	}
	for _, archive := range archives {
		if err := quietly(ctx, nil, append(ctr, "images", "import", filepath.Join(dir, archive.Name()))...); err != nil {
			return err
		}
	}
	return nil
}
