// Package fakeazure is a stateful stand-in for the part of Azure that load balancers and
// Traffic Manager need. The unmodified SDK signs in to it and manages networks through it over HTTPS;
// it refuses and ignores what Azure does; and it carries TCP and UDP from its
// frontends to listeners on loopback.
//
// It imports nothing of the product, so that it cannot share the product's mistakes.
package fakeazure

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// The files in a state folder.
const (
	journalFile = "state.jsonl"
	caFile      = "ca.pem"
	urlFile     = "url"
)

// Options say how to start a Server.
type Options struct {
	// Listen is the HTTPS address. By default, or with port 0, it is the one that
	// StateDir last used, or else a free port on 127.0.0.1. The control routes need no
	// token, so use anything but loopback only inside a private network namespace.
	Listen string
	// StateDir, if set, keeps the state across restarts, even after SIGKILL.
	StateDir string
	// Seed and Settings apply unless StateDir already has a state.
	Seed     Seed
	Settings Settings
	// Dial reaches backends that are not registered, by their VNet address. It must
	// dial inside a private network namespace. Without it the fake dials only loopback.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Server is a running fake, with a Client for itself.
type Server struct {
	*Client

	options Options
	keys    keys
	http    *http.Server
	// ctx ends when the server closes.
	ctx    context.Context
	cancel context.CancelFunc

	mu         sync.Mutex
	state      *state
	faults     []*armedFault
	throttle   throttler
	timers     map[string]*time.Timer
	traffic    traffic
	monitoring monitoring
	// saveErr is the first failure to write the state folder.
	saveErr error
}

// Start returns a Server that is ready for requests.
func Start(options Options) (*Server, error) {
	s := &Server{options: options, state: newState(), throttle: newThrottler(), timers: map[string]*time.Timer{}, traffic: newTraffic()}
	s.monitoring = newMonitoring()
	s.ctx, s.cancel = context.WithCancel(context.Background())
	mux := http.NewServeMux()
	s.signInRoutes(mux)
	s.controlRoutes(mux)
	s.http = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: debugLog()}

	if err := s.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the fake Azure: %w", err), s.Close())
	}
	return s, nil
}

// debugLog hides the handshake errors that every killed client causes, unless they are asked for.
func debugLog() *log.Logger { return slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug) }

func (s *Server) start() (err error) {
	s.mu.Lock()
	defer s.unlock()
	if err := s.loadState(); err != nil {
		return err
	}
	// The port is taken before the state folder is written, so that a second server
	// for one folder fails without harming the first.
	listener, err := s.listen()
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = listener.Close()
		}
	}()
	address := listener.Addr().(*net.TCPAddr)
	s.state.changeSetup(func(current *setup) { current.Address = address.String() })
	host := address.IP
	if host.IsUnspecified() {
		host = net.IPv4(127, 0, 0, 1)
	}
	certificate, err := s.keys.serving(host)
	if err != nil {
		return err
	}
	s.http.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	if s.Client, err = NewClient("https://"+net.JoinHostPort(host.String(), fmt.Sprint(address.Port)), s.keys.CA); err != nil {
		return err
	}

	if dir := s.options.StateDir; dir != "" {
		if err := errors.Join(
			s.state.journal.start(filepath.Join(dir, journalFile)),
			writeAtomically(filepath.Join(dir, caFile), s.keys.CA),
			writeAtomically(filepath.Join(dir, urlFile), []byte(s.URL()+"\n")),
		); err != nil {
			return err
		}
	}
	for id, op := range s.state.operations.rows {
		if op.Status == stateInProgress {
			s.schedule(id)
		}
	}
	s.reopenForwards()
	go func() { _ = s.http.ServeTLS(listener, "", "") }() // It returns when Close is called.
	return nil
}

func (s *Server) loadState() error {
	if dir := s.options.StateDir; dir != "" {
		if err := errors.Join(os.MkdirAll(dir, 0o700), s.state.journal.replay(filepath.Join(dir, journalFile))); err != nil {
			return err
		}
	}
	if saved, ok := s.state.setup.rows[""]; ok {
		s.keys = saved.Keys
		return nil
	}
	var err error
	if s.keys, err = newKeys(); err != nil {
		return err
	}
	s.state.setup.set("", setup{Keys: s.keys, Settings: s.options.Settings})
	return s.apply(s.options.Seed)
}

func (s *Server) listen() (net.Listener, error) {
	address := s.options.Listen
	if _, port, _ := net.SplitHostPort(address); address == "" || port == "0" {
		address = cmp.Or(s.state.setup.rows[""].Address, address, "127.0.0.1:0")
	}
	return net.Listen("tcp", address)
}

// unlock saves what changed while mu was held.
func (s *Server) unlock() {
	if err := s.state.journal.commit(); err != nil && s.saveErr == nil {
		s.saveErr = err
		slog.Error("The fake Azure cannot save its state", "error", err)
	}
	s.mu.Unlock()
}

// Close stops the server and breaks its connections. Operations in progress resume
// when a server starts from the same StateDir.
func (s *Server) Close() error {
	s.cancel()
	err := s.http.Close()
	if s.Client != nil {
		s.control.CloseIdleConnections()
	}
	s.mu.Lock()
	defer s.unlock()
	for _, timer := range s.timers {
		timer.Stop()
	}
	s.traffic.close()
	return errors.Join(err, s.saveErr, s.state.journal.close())
}
