//go:build linux

// Command nodefleet runs whole Kubernetes clusters, with kubelets and pods, in
// network namespaces that have no route out, and installs fleetnet on them.
//
// It runs as a chain of processes, each of which starts this program again:
//
//	run      on the machine; owns the folder's lock (up starts it in the background, as serve)
//	init     process 1 of the fleet's namespaces; when it ends, the kernel ends the rest
//	router   joins the nodes, installs the product and runs the user's command
//	node     one for each node; runs containerd, the kubelet and, on a cluster's first, the control plane
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fleetnet/fleetnet/test/internal/fleetlock"
)

const usage = `Usage:
  nodefleet [flags] up                 start the fleet in the background, and return once it is ready
  nodefleet [flags] down               stop the fleet that up started
  nodefleet [flags] run [COMMAND...]   start the fleet, run the command in it and stop; without one, wait for Ctrl-C
  nodefleet [flags] exec COMMAND...    run a command in the fleet that is up
`

// options are the flags, which every process of the chain is given.
type options struct {
	dir     string
	assets  string
	version string
	bare    bool
	overlay string
}

func main() {
	log.SetFlags(log.Ltime)
	log.SetPrefix("nodefleet: ")

	var o options
	flag.StringVar(&o.dir, "dir", ".nodefleet", "the folder for the kubeconfig, logs and state")
	flag.StringVar(&o.assets, "assets", "bin/nodefleet.d", "the folder that `make nodefleet` filled with programs and images")
	flag.StringVar(&o.version, "version", "v0.1.1", "the version of the product's images")
	flag.BoolVar(&o.bare, "bare", false, "start the clusters without installing the product")
	flag.StringVar(&o.overlay, "overlay", "", "the clusters, with commas, whose pods share one range and have no route between them")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()

	err := dispatch(o, flag.Args())
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		log.Fatal(err)
	}
}

func dispatch(o options, args []string) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("the fleet needs root, to create namespaces")
	}
	if o.dir, err = filepath.Abs(o.dir); err != nil {
		return err
	}
	if o.assets, err = filepath.Abs(o.assets); err != nil {
		return err
	}
	if err := putOnOverlay(o.overlay); err != nil {
		return err
	}
	// The inner processes mount and configure networks, which must never hit the machine's own namespaces.
	inside := os.Getenv(dirVariable) == o.dir
	switch {
	case len(args) == 1 && args[0] == "up":
		return up(o)
	case len(args) == 1 && args[0] == "down":
		return fleetlock.Stop(o.dir)
	case len(args) == 1 && args[0] == "serve":
		return serve(context.Background(), o)
	case len(args) > 0 && args[0] == "run":
		return run(context.Background(), o, args[1:])
	case len(args) > 1 && args[0] == "exec":
		return enter(o, args[1:])
	case len(args) > 0 && args[0] == "init" && os.Getpid() == 1:
		return runInit(o, args[1:])
	case len(args) > 0 && args[0] == "router" && inside:
		return runRouter(o, args[1:])
	case len(args) == 2 && args[0] == "node" && inside:
		return runNode(o, args[1])
	}
	flag.Usage()
	return exitStatus(2)
}

// self returns the command line that runs this program in another role.
func (o options) self(role string, args ...string) ([]string, error) {
	program, err := os.Executable()
	argv := []string{program, "-dir", o.dir, "-assets", o.assets, "-version", o.version, fmt.Sprint("-bare=", o.bare),
		"-overlay", o.overlay, role}
	return append(argv, args...), err
}

func (o options) path(elem ...string) string {
	return filepath.Join(append([]string{o.dir}, elem...)...)
}

// exitStatus is the failure of a process that has already said what went wrong.
type exitStatus int //nolint:errname // It is a status first.

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// passOn turns a command's failure into this program's exit status.
func passOn(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exitStatus(exit.ExitCode())
	}
	return err
}
