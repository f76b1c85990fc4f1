//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runRouter brings the fleet up and runs the command. Its own network namespace
// stands for the VNets: it routes between the nodes, and nowhere else.
func runRouter(o options, command []string) error {
	started := time.Now()
	// Whatever fails first, a node or a step, is the cause that is reported.
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)

	if err := o.writeCredentials(); err != nil {
		return err
	}
	for _, c := range clusters {
		if err := o.connect(ctx, c); err != nil {
			return err
		}
		for _, n := range c.Nodes() {
			go func() { fail(o.superviseNode(ctx, n)) }()
		}
	}
	err := eachCluster(ctx, o.installCoreDNS)
	if err == nil && !o.bare {
		log.Printf("the clusters are up after %.0f s; installing fleetnet", time.Since(started).Seconds())
		err = o.installProduct(ctx)
	}
	if err != nil {
		fail(err)
		return fmt.Errorf("%w\nThe logs are in %s", context.Cause(ctx), o.path("logs"))
	}
	log.Printf("the fleet is ready after %.0f s", time.Since(started).Seconds())

	if len(command) == 0 {
		fail(o.stayReady(ctx))
	} else {
		fail(passOn(foreground(ctx, command...).Run()))
	}
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func eachCluster(ctx context.Context, do func(context.Context, cluster) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range clusters {
		group.Go(func() error { return do(ctx, c) })
	}
	return group.Wait()
}

func (o options) superviseNode(ctx context.Context, n node) error {
	argv, err := o.self("node", n.ID())
	if err != nil {
		return err
	}
	cmd := foreground(ctx, append([]string{"nsenter", "--net=/run/netns/" + n.ID(), "--"}, argv...)...)
	cmd.Stdin = nil
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	// The control plane's garbage is a large share of the fleet's CPU time.
	cmd.Env = append(os.Environ(), "GOGC=300")
	return fmt.Errorf("%s ended: %w", n.hostname(), cmd.Run())
}

func (o options) installCoreDNS(ctx context.Context, c cluster) error {
	clientset, err := o.clientset(c)
	if err != nil {
		return err
	}
	err = await(ctx, "the nodes of "+c.Name, func(ctx context.Context) error {
		nodes, err := clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err == nil && len(nodes.Items) < len(c.Nodes()) {
			return fmt.Errorf("%d have registered", len(nodes.Items))
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := o.apply(ctx, c, c, "coredns.yaml"); err != nil {
		return err
	}
	return o.awaitDeployment(ctx, c, "kube-system", "coredns")
}

// apply renders a template about one cluster and applies it to the target.
func (o options) apply(ctx context.Context, target, about cluster, name string) error {
	manifest, err := o.render(about.ControlPlane(), name)
	if err != nil {
		return err
	}
	return quietly(ctx, manifest, "kubectl", "--context", target.Name, "apply", "--server-side", "--validate=false", "--filename=-")
}

func (o options) awaitDeployment(ctx context.Context, c cluster, namespace, name string) error {
	clientset, err := o.clientset(c)
	if err != nil {
		return err
	}
	return await(ctx, fmt.Sprintf("Deployment %s/%s in %s", namespace, name, c.Name), func(ctx context.Context) error {
		deployment, err := clientset.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil && deployment.Status.AvailableReplicas == 0 {
			return errors.New("no pod is available")
		}
		return err
	})
}
