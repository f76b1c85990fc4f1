package trafficmanager

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// world is a profile's backends, and an Azure whose probes have run by the start of each pass.
type world struct {
	backends  []backendPlan
	endpoints []tm.Endpoint
	// probes are Online, and writes succeed, for the endpoints that these do not name.
	probes map[string]string
	faults map[string]*finding
	// wishes are the last pass's.
	wishes [][]*wish
}

// pass makes the writes of one reconcile, and returns how many succeeded. It calls check after each.
func (w *world) pass(check func()) (writes int) {
	for i, e := range w.endpoints {
		w.endpoints[i].MonitorStatus = cmp.Or(w.probes[e.Name], tm.MonitorOnline)
	}
	for _, b := range w.backends {
		for _, c := range b.candidates {
			c.existing, c.writeFault = wishOf(c, w.endpoints).have, nil
		}
	}
	profile := &tm.Profile{Endpoints: w.endpoints}
	w.wishes = converge(w.backends, profile, func(next *wish) *finding {
		if fault := w.faults[next.name]; fault != nil {
			return fault
		}
		if writes++; writes > 100 {
			return invalidf("the pass does not end")
		}
		w.endpoints = slices.DeleteFunc(w.endpoints, func(e tm.Endpoint) bool { return e.Name == next.name })
		if next.want != nil {
			written := *next.want
			if written.MonitorStatus = tm.MonitorChecking; next.keepsTarget() && next.have.Enabled {
				written.MonitorStatus = next.have.MonitorStatus
			}
			w.endpoints = append(w.endpoints, written)
		}
		profile.Endpoints = w.endpoints
		check()
		return nil
	})
	for _, wish := range slices.Concat(w.wishes...) {
		wish.last = netv1beta1.TrafficManagerEndpoint{MonitorStatus: wish.monitorStatus(), From: wish.last.From}
	}
	return writes
}

func (w *world) resolves() bool {
	return slices.ContainsFunc(w.endpoints, func(e tm.Endpoint) bool { return e.Enabled && e.MonitorStatus != tm.MonitorStopped })
}

// has returns a cluster's endpoint, which is disabled if the weight is negative.
func has(name string, weight int64) tm.Endpoint {
	return tm.Endpoint{Name: name, PublicIP: ipID(name), Weight: max(weight, -weight), Enabled: weight > 0}
}

func of500(candidates ...*candidate) []backendPlan { return []backendPlan{{500, candidates}} }

func drained(c *candidate) { c.drained = true }

// weights are negative for disabled endpoints.
func (w *world) weights() map[string]int64 {
	weights := map[string]int64{}
	for _, e := range w.endpoints {
		if weights[e.Name] = e.Weight; !e.Enabled {
			weights[e.Name] *= -1
		}
	}
	return weights
}

func exporter(cluster string, weight int32, changes ...func(*candidate)) *candidate {
	c := &candidate{claim: fitClaim(cluster), verdict: verdict{action: serve, publicIP: ipID(cluster)}}
	c.record.Spec.Policy.Weight = weight
	for _, change := range changes {
		change(c)
	}
	return c
}

func TestWhereAProfileSettles(t *testing.T) {
	type (
		weights = map[string]int64
		probes  = map[string]string
	)
	const degraded, stopped, checking = tm.MonitorDegraded, tm.MonitorStopped, tm.MonitorChecking
	var (
		stale      = func(c *candidate) { c.stale = true }
		noPods     = func(c *candidate) { c.hasReadyPod = false }
		unreported = func(c *candidate) { c.record, c.action = nil, keep }
		retiring   = func(c *candidate) { c.record, c.action = nil, retire }
		detached   = func(c *candidate) { c.detached = true }
		remembered = func(c *candidate) { c.last.From.Weight = 400 }
		parked     = func(c *candidate) { c.action = park }
	)
	for name, test := range map[string]struct {
		world world
		want  weights
	}{
		"shares are rounded up": {world{backends: of500(exporter("a", 100), exporter("b", 200))}, weights{"a": 167, "b": 334}},
		"a drain moves nothing to other backends": {
			world{backends: append(of500(exporter("a", 100), exporter("b", 200, drained)), backendPlan{50, []*candidate{exporter("c", 0)}})},
			weights{"a": 500, "b": -334, "c": 50},
		},
		"another backend can serve": {
			world{backends: append(of500(exporter("a", 0, drained)), of500(exporter("b", 0))...)}, weights{"a": -500, "b": 500},
		},
		"so can someone else's endpoint": {
			world{backends: of500(exporter("a", 0, stale)), endpoints: []tm.Endpoint{has("theirs", 5)}}, weights{"a": -500, "theirs": 5},
		},
		"the drained come before the stale": {
			world{backends: of500(exporter("a", 0, stale), exporter("b", 0, drained))}, weights{"a": -250, "b": 500},
		},
		"a member without pods cannot serve": {
			world{backends: of500(exporter("a", 0, drained), exporter("b", 0, noPods))}, weights{"a": 250, "b": 250},
		},
		"nor can one that fails its probes": {
			world{backends: of500(exporter("a", 0, drained), exporter("b", 0)), probes: probes{"b": degraded}}, weights{"a": 250, "b": 250},
		},
		"a drain works although every probe fails": {
			world{backends: of500(exporter("a", 0, drained), exporter("b", 0)), probes: probes{"a": degraded, "b": degraded}},
			weights{"a": -250, "b": 500},
		},
		"but Azure never answers with a stopped endpoint": {
			world{backends: of500(exporter("a", 0, drained), exporter("b", 0)), probes: probes{"a": degraded, "b": stopped}},
			weights{"a": 250, "b": 250},
		},
		"a healthy endpoint waits for the other's first probe": {
			world{
				backends: of500(exporter("a", 0, drained), exporter("b", 0)), endpoints: []tm.Endpoint{has("a", 500)}, probes: probes{"b": checking},
			},
			weights{"a": 250, "b": 250},
		},
		"but does not come back for it": {
			world{
				backends: of500(exporter("a", 0, drained), exporter("b", 0)), endpoints: []tm.Endpoint{has("a", -250)}, probes: probes{"b": checking},
			},
			weights{"a": -250, "b": 500},
		},
		"a parked endpoint has no share": {
			world{backends: of500(exporter("a", 0, parked), exporter("b", 0)), endpoints: []tm.Endpoint{has("a", 7)}}, weights{"a": -7, "b": 500},
		},
		"and is no last resort": {
			world{backends: of500(exporter("a", 0, parked), exporter("b", 0, drained)), endpoints: []tm.Endpoint{has("a", 7), has("b", -7)}},
			weights{"a": -7, "b": 500},
		},
		"an unknown weight holds the others": {
			world{backends: of500(exporter("a", 100), exporter("b", 0, unreported)), endpoints: []tm.Endpoint{has("a", 167), has("b", 334)}},
			weights{"a": 167, "b": 334},
		},
		"a remembered one does not": {
			world{
				backends:  of500(exporter("a", 100), exporter("b", 0, unreported, remembered)),
				endpoints: []tm.Endpoint{has("a", 167), has("b", 334)},
			},
			weights{"a": 100, "b": 400},
		},
		"what a former hub disabled stays so": {
			world{backends: of500(exporter("a", 100), exporter("b", 0, unreported)), endpoints: []tm.Endpoint{has("a", 167), has("b", -334)}},
			weights{"a": 500, "b": -334},
		},
		"a member that has gone loses its endpoint": {
			world{backends: of500(exporter("a", 0, retiring), exporter("b", 0)), endpoints: []tm.Endpoint{has("a", 250), has("b", 250)}},
			weights{"b": 500},
		},
		"but not while the whole fleet moves away": {
			world{
				backends:  of500(exporter("a", 0, retiring), exporter("b", 0, retiring), exporter("c", 0, detached)),
				endpoints: []tm.Endpoint{has("a", 167), has("b", 167), has("c", 167)},
			},
			weights{"a": 167, "b": 167, "c": 167},
		},
		"even if someone else's endpoint serves": {
			world{backends: of500(exporter("a", 0, retiring)), endpoints: []tm.Endpoint{has("a", 500), has("theirs", 5)}},
			weights{"a": 500, "theirs": 5},
		},
		"a move enables nothing": {
			world{backends: of500(exporter("a", 0, retiring), exporter("b", 0, retiring)), endpoints: []tm.Endpoint{has("a", 500), has("b", -250)}},
			weights{"a": 500, "b": -250},
		},
		"two members can swap IPs": {
			world{backends: of500(exporter("a", 0), exporter("b", 0)), endpoints: []tm.Endpoint{
				{Name: "a", PublicIP: ipID("b"), Weight: 1, Enabled: true}, {Name: "b", PublicIP: ipID("a"), Weight: 1, Enabled: true},
			}},
			weights{"a": 250, "b": 250},
		},
	} {
		var writes int
		for range 5 {
			writes = test.world.pass(func() {})
		}
		if got := test.world.weights(); writes > 0 || !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v after %d more writes, want %v", name, got, writes, test.want)
		}
	}
}

func TestADrainWaitsForAnEndpointThatThePassCreates(t *testing.T) {
	w := world{backends: of500(exporter("a", 0, drained), exporter("b", 0)), endpoints: []tm.Endpoint{has("a", 500)}}
	w.pass(func() {})
	if a := w.wishes[0][0]; !a.have.Enabled || a.reason() != "" || !a.isUnsettled() {
		t.Errorf("before b's first probe, the endpoints are %v, and a has the reason %q", w.weights(), a.reason())
	}
	w.pass(func() {})
	if a := w.wishes[0][0]; a.have.Enabled || a.reason() != netv1beta1.EndpointMemberDrained {
		t.Errorf("after it, the endpoints are %v, and a has the reason %q", w.weights(), a.reason())
	}
}

func TestACutOverKeepsTheLastEndpointUntilItsReplacementExists(t *testing.T) {
	var (
		weightless = func(c *claim) { c.record.Spec.Policy.Drained = true }
		backendOff = func(c *claim) { c.backendOff = true }
		waiting    = func(f *finding) func(*candidate) { return func(c *candidate) { c.verdict = kept(f) } }
		unreported = waiting(pendingf("waiting for its mcs"))
		throttled  = &finding{message: "429", passing: true}
		fit        = func(*candidate) {}
	)
	for name, test := range map[string]struct {
		blue       change
		green      func(*candidate)
		writeFault *finding
		wantHeld   bool
	}{
		"the export is new":            {weightless, unreported, nil, true},
		"the backend is new":           {backendOff, unreported, nil, true},
		"the old export is withdrawn":  {func(c *claim) { c.record = nil }, unreported, nil, true},
		"the old one is to be parked":  {func(c *claim) { weightless(c); reports(tm.Report{})(c) }, unreported, nil, true},
		"the IP's read is throttled":   {weightless, waiting(throttled), nil, true},
		"the write is throttled":       {weightless, fit, throttled, true},
		"the write keeps failing":      {weightless, fit, pendingf("500"), true},
		"the write is refused":         {weightless, fit, invalidf("403"), true},
		"the new IP cannot be found":   {weightless, waiting(invalidf("no cloud config")), nil, true},
		"the new export is unfit":      {weightless, func(c *candidate) { c.verdict = unfit("no DNS label") }, nil, false},
		"the new member is stale":      {weightless, func(c *candidate) { unreported(c); c.stale = true }, nil, false},
		"the new one needs the old IP": {weightless, func(c *candidate) { c.publicIP = ipID("blue") }, nil, false},
		"the old member leaves":        {func(c *claim) { c.leaving = true }, fit, pendingf("500"), false},
		"but a retry is all it takes":  {func(c *claim) { c.leaving = true }, fit, throttled, true},
		"the old IP is forbidden": {
			func(c *claim) { backendOff(c); limitedBy(netv1alpha1.AnnotationPublicIPGroups, "a")(c) }, unreported, nil, false,
		},
	} {
		blue, green := exporter("blue", 0), exporter("green", 0, test.green)
		w := world{
			backends: append(of500(blue), of500(green)...), endpoints: []tm.Endpoint{has("blue", 7)},
			faults: map[string]*finding{"green": test.writeFault},
		}
		blue.existing = &w.endpoints[0]
		test.blue(&blue.claim)
		blue.verdict = blue.judge(readIP)
		w.pass(func() {})
		if isHeld := w.weights()["blue"] == 7; isHeld != test.wantHeld {
			t.Errorf("%s: the endpoints are %v", name, w.weights())
		}
		if !test.wantHeld {
			continue
		}
		status := backendOutcome{backend: &backend{}, wishes: w.wishes[0]}.status()
		if !blue.leaving && !strings.Contains(fmt.Sprint(status.Conditions), "blue: its endpoint is kept until that of green") {
			t.Errorf("%s: the conditions are %v", name, status.Conditions)
		}
		green.verdict, w.faults = exporter("green", 0).verdict, nil
		if w.pass(func() {}); w.weights()["blue"] > 0 || w.weights()["green"] != 500 {
			t.Errorf("%s: in the end the endpoints are %v", name, w.weights())
		}
	}
}

func randomWorld(random *rand.Rand) *world {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	w := &world{probes: map[string]string{}}
	addEndpoint := func(name string) {
		e := has(name, 7)
		e.Enabled = !oneIn(3)
		if w.endpoints = append(w.endpoints, e); oneIn(5) {
			w.probes[name] = tm.MonitorStopped
		}
	}
	newName := func() string {
		name := fmt.Sprint("target-", len(w.probes))
		w.probes[name] = []string{tm.MonitorOnline, tm.MonitorOnline, tm.MonitorOnline, tm.MonitorDegraded, tm.MonitorChecking}[random.IntN(5)]
		return name
	}
	for range 1 + random.IntN(2) {
		b := backendPlan{weight: 1 + random.Int64N(1000)}
		for range 1 + random.IntN(3) {
			c := exporter(newName(), random.Int32N(1001))
			c.drained, c.stale, c.detached, c.hasReadyPod = oneIn(3), oneIn(4), oneIn(6), !oneIn(4)
			c.action = []action{serve, serve, serve, keep, remove, retire, park}[random.IntN(7)]
			c.canWait = c.action == remove || c.action == park
			if c.action != serve && oneIn(2) {
				c.record = nil
			}
			if !oneIn(3) {
				addEndpoint(c.name)
			}
			b.candidates = append(b.candidates, c)
		}
		w.backends = append(w.backends, b)
	}
	if oneIn(3) {
		addEndpoint(newName()) // Someone else's.
	}
	return w
}

func TestAnyProfileSettlesAndResolvesThroughout(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := randomWorld(random)
		var all []*candidate
		for _, b := range w.backends {
			all = append(all, b.candidates...)
		}
		canResolve := slices.ContainsFunc(all, func(c *candidate) bool {
			isKept := (c.action == keep || c.action == retire) && wishOf(c, w.endpoints).have != nil
			return (c.action == serve || isKept) && w.probes[c.name] != tm.MonitorStopped
		})

		var writes int
		for pass := range 12 {
			w.faults = map[string]*finding{}
			for _, c := range all {
				if pass < 4 && random.IntN(3) == 0 {
					w.faults[c.name] = &finding{message: "500", passing: random.IntN(2) == 0}
				}
			}
			resolved := slices.ContainsFunc(w.endpoints, func(e tm.Endpoint) bool { return e.Enabled && w.probes[e.Name] != tm.MonitorStopped })
			writes = w.pass(func() {
				if canResolve && resolved && !w.resolves() {
					t.Fatalf("seed %d: the name has stopped resolving: %v", seed, w.endpoints)
				}
				if slices.ContainsFunc(w.endpoints, func(e tm.Endpoint) bool { return e.Weight < 1 || e.Weight > 1000 }) {
					t.Fatalf("seed %d: Azure would refuse a weight of %v", seed, w.weights())
				}
			})
		}
		if writes > 0 || canResolve && !w.resolves() {
			t.Fatalf("seed %d: the last pass makes %d writes, and leaves %v", seed, writes, w.endpoints)
		}
	}
}
