package fakeazure

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The values of endpointMonitorStatus, beside Disabled.
const (
	monitorOnline   = "Online"
	monitorDegraded = "Degraded"
	monitorChecking = "CheckingEndpoint"
	monitorStopped  = "Stopped"
	monitorInactive = "Inactive"
)

const (
	tagTrafficManager = "AzureTrafficManager"
	maxLookups        = 100_000
)

// monitoring is what Traffic Manager's probes have found. Server.mu guards it.
type monitoring struct {
	// outcomes are keyed by the endpoint's ID.
	outcomes map[string]outcome
	// dice are seeded, so that the same lookups get the same answers in every run.
	dice *rand.Rand
}

type outcome struct {
	status string
	at     time.Time
}

func newMonitoring() monitoring {
	return monitoring{outcomes: map[string]outcome{}, dice: rand.New(rand.NewPCG(1, 1))}
}

// Answer is what one DNS lookup of a Traffic Manager name returns.
type Answer struct {
	// Target is the CNAME: the DNS name of an endpoint's public IP, or an external endpoint's target.
	Target string `json:"target"`
	// Address is what Target resolves to, if the fake knows.
	Address string `json:"address,omitempty"`
	TTL     int    `json:"ttl"`
}

// Lookup resolves a Traffic Manager name count times, as so many clients with empty caches would.
// A name that does not resolve gives an *Error with the code NXDOMAIN.
func (c *Client) Lookup(ctx context.Context, name string, count int) ([]Answer, error) {
	var answers []Answer
	err := c.do(ctx, http.MethodGet, "dns?"+url.Values{"name": {name}, "count": {strconv.Itoa(count)}}.Encode(), nil, &answers)
	return answers, err
}

func (s *Server) serveLookup(w http.ResponseWriter, r *http.Request) {
	name, count := key(strings.TrimSuffix(r.FormValue("name"), ".")), 1
	if r.Form.Has("count") {
		count, _ = strconv.Atoi(r.FormValue("count")) // What is no number gives 0.
	}
	if count < 1 || count > maxLookups {
		errorReply(badRequest("count must be a number from 1 to %d.", maxLookups)).send(w)
		return
	}
	s.probeProfiles(r.Context(), func(p *profile) bool { return p.Properties.DNS.FQDN == name })
	s.mu.Lock()
	answers, err := s.lookup(name, count)
	s.unlock()
	if err != nil {
		errorReply(err).send(w)
		return
	}
	jsonReply(http.StatusOK, answers).send(w)
}

func (s *Server) lookup(name string, count int) ([]Answer, error) {
	// Each endpoint has as many tickets as its weight.
	var tickets []Answer
	for _, stored := range s.state.profiles.rows {
		if stored.Properties.DNS.FQDN != name {
			continue
		}
		if stored.Properties.Routing != "Weighted" {
			return nil, badRequest("The fake resolves only profiles whose routing method is Weighted.")
		}
		for _, e := range s.renderProfile(stored).answerable() {
			answer := Answer{Target: e.Properties.Target, TTL: stored.Properties.DNS.TTL}
			if address, ok := s.state.addressOfTarget(e); ok {
				answer.Address = address.String()
			}
			tickets = append(tickets, slices.Repeat([]Answer{answer}, *e.Properties.Weight)...)
		}
	}
	if len(tickets) == 0 {
		return nil, refuse(http.StatusNotFound, "NXDOMAIN", "No profile with an enabled endpoint has the name %s.", name)
	}
	answers := make([]Answer, count)
	for i := range answers {
		answers[i] = tickets[s.monitoring.dice.IntN(len(tickets))]
	}
	return answers, nil
}

// answerable returns the endpoints of a rendered profile that pass their probes or, if none does, those that fail them.
func (p *profile) answerable() []endpoint {
	with := func(statuses ...string) []endpoint {
		return slices.DeleteFunc(slices.Clone(p.Properties.Endpoints), func(e endpoint) bool {
			return !slices.Contains(statuses, e.Properties.MonitorStatus)
		})
	}
	if healthy := with(monitorOnline, monitorChecking); len(healthy) > 0 {
		return healthy
	}
	return with(monitorDegraded)
}

// addressOfTarget knows the names of the fake's own public IPs, and no others.
func (st *state) addressOfTarget(e endpoint) (netip.Addr, bool) {
	text := e.Properties.Target
	if ip := live[*publicIP](st, e.Properties.TargetID); ip != nil && ip.Properties.DNS != nil {
		text = ip.Properties.Address
	}
	address, err := netip.ParseAddr(text)
	return address, err == nil
}

// probeProfiles probes when someone is about to look, so an idle fake does nothing.
func (s *Server) probeProfiles(ctx context.Context, chosen func(*profile) bool) {
	type duty struct {
		monitor  monitor
		endpoint endpoint
	}
	var due []duty
	s.mu.Lock()
	for _, p := range s.state.profiles.rows {
		for _, e := range p.Properties.Endpoints {
			enabled := p.Properties.Status == statusEnabled && e.Properties.Status == statusEnabled
			if !enabled {
				delete(s.monitoring.outcomes, key(e.ID))
			} else if chosen(p) && time.Since(s.monitoring.outcomes[key(e.ID)].at) >= s.state.settings().ProbeLag {
				due = append(due, duty{p.Properties.Monitor, e})
			}
		}
	}
	s.unlock()

	for _, d := range due {
		if status := s.probeEndpoint(ctx, d.monitor, d.endpoint); ctx.Err() == nil {
			s.mu.Lock()
			s.monitoring.outcomes[key(d.endpoint.ID)] = outcome{status, time.Now()}
			s.unlock()
		}
	}
}

func (s *Server) probeEndpoint(ctx context.Context, m monitor, e endpoint) (monitorStatus string) {
	s.mu.Lock()
	address, resolves := s.state.addressOfTarget(e)
	s.unlock()
	if !resolves && e.kind() == childAzureEndpoints {
		return monitorStopped
	} else if !resolves {
		return monitorDegraded
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*m.Timeout)*time.Second)
	defer cancel()
	conn, hangUp, err := s.dialFromOutside(ctx, netip.AddrPortFrom(address, uint16(m.Port)))
	if err != nil {
		return monitorDegraded
	}
	defer hangUp()
	if m.Protocol != "TCP" && m.ask(ctx, conn, e) != nil {
		return monitorDegraded
	}
	return monitorOnline
}

// dialFromOutside goes through a load balancer and its security groups, as Traffic Manager's probes do.
// A backend that is registered at the public address itself stands for a load balancer that the fake does not hold.
func (s *Server) dialFromOutside(ctx context.Context, to netip.AddrPort) (_ net.Conn, hangUp func(), _ error) {
	s.mu.Lock()
	_, registered := s.state.backends.rows[backendKey("tcp", to)]
	s.unlock()
	if registered {
		conn, err := s.dialBackend(ctx, "tcp", to)
		return conn, func() { _ = conn.Close() }, err
	}
	f, err := s.connect(ctx, connection{From: Source{ServiceTag: tagTrafficManager}, Network: "tcp", To: to})
	if err != nil {
		return nil, nil, err
	}
	return f.backend, func() { s.end(f) }, nil
}

// ask sends an HTTP or HTTPS probe over a connection.
func (m monitor) ask(ctx context.Context, conn net.Conn, e endpoint) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, key(m.Protocol)+"://"+e.Properties.Target+*m.Path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "Azure Traffic Manager Endpoint Monitor")
	for _, header := range slices.Concat(m.Headers, e.Properties.Headers) {
		if request.Header.Set(header.Name, header.Value); same(header.Name, "Host") {
			request.Host = header.Value
		}
	}
	status, err := statusOver(conn, request)
	if err != nil {
		return err
	}
	expected := m.StatusCodes
	if len(expected) == 0 {
		expected = []statusRange{{http.StatusOK, http.StatusOK}}
	}
	if !slices.ContainsFunc(expected, func(r statusRange) bool { return r.Min <= status && status <= r.Max }) {
		return fmt.Errorf("status %d", status)
	}
	return nil
}

// probeBeforeReading lets a read of profiles show what the probes find now.
func (s *Server) probeBeforeReading(c *call) {
	if t, ok := parseProfilePath(c.id); ok && c.Method == http.MethodGet {
		s.probeProfiles(c.Context(), func(p *profile) bool { return within(p.ID, t.topID()) })
	}
}
