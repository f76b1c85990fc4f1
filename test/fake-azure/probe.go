package fakeazure

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// probeTimeout is Azure's shortest probe interval.
const probeTimeout = 5 * time.Second

var (
	proberIPv4 = netip.MustParseAddr("168.63.129.16")
	proberIPv6 = netip.MustParseAddr("fe80::1234:5678:9abc")
)

// probeKey names what a verdict is about.
type probeKey struct {
	protocol, path string
	address        netip.AddrPort
}

type verdict struct {
	err error
	at  time.Time
}

// healthy says why the load balancer gives t no new flows. Backends are probed when a
// flow needs the answer, so an idle fake does nothing.
func (s *Server) healthy(ctx context.Context, l *leg, t target) error {
	address := t.address.Addr()
	switch {
	case l.probe == nil || t.adminState == adminUp:
		// Admin state has no effect on a rule without a probe.
		return nil
	case t.adminState == adminDown:
		return fmt.Errorf("%s is at admin state Down", address)
	case !t.inVNet:
		return fmt.Errorf("%s is in no subnet of %s", address, l.vnet.Name)
	}
	k := probeKey{l.probe.Protocol, l.probe.Path, netip.AddrPortFrom(address, uint16(l.probe.Port))}
	prober := proberIPv4
	if address.Is6() {
		prober = proberIPv6
	}
	err := l.permits(t, packet{protocol: protocolTCP, from: netip.AddrPortFrom(prober, clientPort), to: k.address, tag: tagLoadBalancer})
	if err == nil {
		err = s.recentVerdict(ctx, k)
	}
	if err == nil {
		return nil
	}
	// Established connections outlive a failed probe only in a pool of several members.
	if len(l.targets) == 1 && ctx.Err() == nil {
		s.cutFlowsTo(choice{l, t})
	}
	return fmt.Errorf("the probe of %s fails: %w", k.address, err)
}

func (s *Server) recentVerdict(ctx context.Context, k probeKey) error {
	s.mu.Lock()
	last, lag := s.traffic.verdicts[k], s.state.settings().ProbeLag
	s.unlock()
	if time.Since(last.at) < lag {
		return last.err
	}
	err := s.probe(ctx, k)
	if lag > 0 && ctx.Err() == nil {
		s.mu.Lock()
		s.traffic.verdicts[k] = verdict{err, time.Now()}
		s.unlock()
	}
	return err
}

func (s *Server) probe(ctx context.Context, k probeKey) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := s.dialBackend(ctx, "tcp", k.address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if k.protocol == protocolTCP {
		return nil
	}
	target := key(k.protocol) + "://" + k.address.String() + "/" + strings.TrimPrefix(k.path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "Load Balancer Agent")
	status, err := statusOver(conn, request)
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("status %d", status)
	}
	return err
}

// statusOver sends a probe's request over a connection, and returns the answer's status.
func statusOver(conn net.Conn, request *http.Request) (int, error) {
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives: true,
		// Azure's probes do not check the backend's certificate.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close()
	return response.StatusCode, nil
}
