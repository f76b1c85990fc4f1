package trafficmanager

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// world is a profile's backends, and an Azure whose probes have run by the start of each pass.
type world struct {
	backends  []backendPlan
	endpoints []tm.Endpoint
	failing   map[string]bool
}

// pass makes the writes of one reconcile, and returns how many there were. It calls check after each.
func (w *world) pass(check func()) (writes int) {
	for i, e := range w.endpoints {
		if w.endpoints[i].MonitorStatus = tm.MonitorOnline; w.failing[e.Name] {
			w.endpoints[i].MonitorStatus = tm.MonitorDegraded
		}
	}
	for _, wish := range slices.Concat(plan(w.backends, w.endpoints)...) {
		wish.existing = wish.have
	}
	for ; writes < 100; writes++ {
		wishes := slices.Concat(plan(w.backends, w.endpoints)...)
		next := nextWrite(wishes, func(*wish) bool { return false })
		if next == nil {
			for _, wish := range wishes {
				wish.last = netv1beta1.TrafficManagerEndpoint{MonitorStatus: wish.monitorStatus(), From: wish.last.From}
			}
			break
		}
		w.endpoints = slices.DeleteFunc(w.endpoints, func(e tm.Endpoint) bool { return e.Name == next.name })
		if next.want != nil {
			written := *next.want
			if written.MonitorStatus = tm.MonitorChecking; next.have != nil && next.have.Enabled {
				written.MonitorStatus = next.have.MonitorStatus
			}
			w.endpoints = append(w.endpoints, written)
		}
		check()
	}
	return writes
}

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
	type weights = map[string]int64
	var (
		drained    = func(c *candidate) { c.drained = true }
		stale      = func(c *candidate) { c.stale = true }
		noPods     = func(c *candidate) { c.hasReadyPod = false }
		unreported = func(c *candidate) { c.record, c.action = nil, keep }
		retiring   = func(c *candidate) { c.record, c.action = nil, retire }
		detached   = func(c *candidate) { c.detached = true }
		remembered = func(c *candidate) { c.last.From.Weight = 400 }
		has        = func(name string, weight int64) tm.Endpoint {
			return tm.Endpoint{Name: name, PublicIP: ipID(name), Weight: max(weight, -weight), Enabled: weight > 0}
		}
		of500 = func(candidates ...*candidate) []backendPlan { return []backendPlan{{500, candidates}} }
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
			world{backends: of500(exporter("a", 0, drained), exporter("b", 0)), failing: map[string]bool{"b": true}}, weights{"a": 250, "b": 250},
		},
		"a drain works although every probe fails": {
			world{backends: of500(exporter("a", 0, drained), exporter("b", 0)), failing: map[string]bool{"a": true, "b": true}},
			weights{"a": -250, "b": 500},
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

func TestAnyProfileSettlesAndResolvesThroughout(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		oneIn := func(n int) bool { return random.IntN(n) == 0 }
		w, hasServable := &world{failing: map[string]bool{}}, false
		for range 1 + random.IntN(2) {
			b := backendPlan{weight: 1 + random.Int64N(1000)}
			for range 1 + random.IntN(3) {
				c := exporter(fmt.Sprint("member-", len(w.failing)), random.Int32N(1001))
				c.drained, c.stale, c.hasReadyPod, w.failing[c.name] = oneIn(3), oneIn(4), !oneIn(4), oneIn(3)
				c.action = []action{serve, serve, serve, keep, remove, retire}[random.IntN(6)]
				if c.action != serve && oneIn(2) {
					c.record = nil
				}
				exists := !oneIn(3)
				if exists {
					w.endpoints = append(w.endpoints, tm.Endpoint{Name: c.name, PublicIP: c.publicIP, Weight: 7, Enabled: !oneIn(3)})
				}
				b.candidates, hasServable = append(b.candidates, c), hasServable || c.action == serve || c.action != remove && exists
			}
			w.backends = append(w.backends, b)
		}

		var writes int
		for range 8 {
			writes = w.pass(func() {
				if hasServable && !slices.ContainsFunc(w.endpoints, func(e tm.Endpoint) bool { return e.Enabled }) {
					t.Fatalf("seed %d: the name does not resolve: %v", seed, w.weights())
				}
				if slices.ContainsFunc(w.endpoints, func(e tm.Endpoint) bool { return e.Weight < 1 || e.Weight > 1000 }) {
					t.Fatalf("seed %d: Azure would refuse a weight of %v", seed, w.weights())
				}
			})
		}
		if writes > 0 {
			t.Fatalf("seed %d: the eighth pass still makes %d writes: %v", seed, writes, w.weights())
		}
	}
}
