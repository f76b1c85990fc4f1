package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fleetnet/fleetnet/test/internal/fleetlock"
	"github.com/fleetnet/fleetnet/test/localfleet"
)

const (
	// serveCommand is how up starts the process that owns the fleet.
	serveCommand = "serve"
	// progressDescriptor is that process's pipe to up. Closing it lets up return.
	progressDescriptor = 3
)

func serve(s settings) error {
	syscall.CloseOnExec(progressDescriptor)
	progress := os.NewFile(progressDescriptor, "progress")
	err := own(s, progress)
	if err != nil {
		_, _ = fmt.Fprintln(progress, err)
	}
	return err
}

// own runs the fleet until it is told to stop.
func own(s settings, progress io.WriteCloser) error {
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	held, err := fleetlock.Acquire(s.dir)
	if err != nil {
		return err
	}
	defer held.Close()

	options := localfleet.Options{Members: s.members, ClusterAPI: true, TrafficManager: true, Dir: s.dir, BinDir: s.binDir, Progress: progress}
	fleet, err := localfleet.Start(ctx, options)
	if err != nil {
		return err
	}
	server, err := serveControl(fleet)
	if err != nil {
		return errors.Join(err, fleet.Close())
	}
	_ = progress.Close() // Nobody is left to tell if this fails.

	fleetlock.WaitForEnd(ctx, held.Name())
	return errors.Join(server.Close(), fleet.Close())
}
