package traffic

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

type cluster = netv1alpha1.ClusterStatus

// drained returns a drained member as the hub gives it.
func drained(priority int32) cluster {
	return cluster{Draining: true, Priority: 1000, UndrainedPriority: priority}
}

func TestRoles(t *testing.T) {
	// The importer is "a". Ready has a letter for each ready pod.
	// Each role is shown by its first three letters, and a withdrawn cluster by "-".
	for name, test := range map[string]struct {
		affinity    netv1alpha1.Affinity
		headless    bool
		minReady    int32
		clusters    [3]cluster
		ready, want string
	}{
		"all share by default": {
			ready: "abc", want: "Act Act Act"},
		"the lowest priority wins": {
			clusters: [3]cluster{{Priority: 2}, {Priority: 1}, {Priority: 1}}, ready: "abc", want: "Sta Act Act"},
		"only if it has ready endpoints": {
			clusters: [3]cluster{{}, {Priority: 1}, {Priority: 2}}, ready: "bc", want: "Act Act Sta"},
		"with none ready, none is held back": {
			clusters: [3]cluster{{}, {Priority: 1}, {Drained: true}}, want: "Act Act Dra"},
		"a drained cluster does not win": {
			clusters: [3]cluster{{Drained: true}, {Priority: 1}, {Priority: 2}}, ready: "abc", want: "Dra Act Sta"},
		"local prefers the own cluster": {
			affinity: "Local", clusters: [3]cluster{1: {SameRegion: true}}, ready: "abc", want: "Act Dis Dis"},
		"then the region": {
			affinity: "Local", clusters: [3]cluster{1: {SameRegion: true}}, ready: "bc", want: "Act Act Dis"},
		"remote avoids the own cluster": {
			affinity: "Remote", ready: "abc", want: "Dis Act Act"},
		"unless it alone is ready": {
			affinity: "Remote", ready: "a", want: "Act Act Act"},
		"priority comes before affinity": {
			affinity: "Local", clusters: [3]cluster{{Priority: 1}}, ready: "abc", want: "Sta Act Act"},
		"a stale cluster gives way": {
			clusters: [3]cluster{{Stale: true}, {Priority: 5}, {Priority: 6}}, ready: "abc", want: "- Act Sta"},
		"but not to one with nothing ready": {
			clusters: [3]cluster{{Stale: true}}, ready: "a", want: "Act Act Act"},
		"nor to a drained or another stale one": {
			clusters: [3]cluster{{Stale: true}, {Drained: true}, {Stale: true}}, ready: "abc", want: "Act Dra Act"},
		"a headless service lists every live pod": {
			headless: true, affinity: "Local", clusters: [3]cluster{{Stale: true}, {Drained: true}, {Priority: 9}}, ready: "abc", want: "- Act Act"},
		"too few pods bring in the next priority": {
			minReady: 3, clusters: [3]cluster{{}, {Priority: 1}, {Priority: 2}}, ready: "abbc", want: "Act Act Sta"},
		"and the one after that": {
			minReady: 3, clusters: [3]cluster{{}, {Priority: 1}, {Priority: 2}}, ready: "abc", want: "Act Act Act"},
		"just enough do not": {
			minReady: 3, clusters: [3]cluster{{}, {}, {Priority: 1}}, ready: "aabc", want: "Act Act Sta"},
		"affinity widens before priority does": {
			minReady: 2, affinity: "Local", clusters: [3]cluster{2: {Priority: 1}}, ready: "abc", want: "Act Act Sta"},
		"and holds within the next priority": {
			minReady: 2, affinity: "Local", clusters: [3]cluster{1: {Priority: 1, SameRegion: true}, 2: {Priority: 1}},
			ready: "abc", want: "Act Act Dis"},
		"too few pods bring in no stale, drained or draining cluster": {
			minReady: 9, clusters: [3]cluster{{}, {Stale: true}, {Draining: true}}, ready: "abc", want: "Act - Dra"},
		"a draining member gives way to any standby": {
			affinity: "Local", clusters: [3]cluster{{Draining: true}, {Priority: 1000}, {Drained: true}}, ready: "abc", want: "Dra Act Dra"},
		"but never empties a service": {
			clusters: [3]cluster{{Draining: true}, {}, {Drained: true}}, ready: "ac", want: "Act Act Dra"},
		"nor leaves it to a stale cluster": {
			clusters: [3]cluster{{Draining: true}, {Stale: true}}, ready: "ab", want: "Act - Act"},
		"a drain leaves a standby member on standby": {
			clusters: [3]cluster{{}, drained(1), drained(0)}, ready: "abc", want: "Act Sta Dra"},
		"also when the member before it is drained": {
			clusters: [3]cluster{drained(0), drained(1), {Priority: 2}}, ready: "abc", want: "Dra Sta Act"},
		"but not if it is needed": {
			clusters: [3]cluster{{}, drained(1), {Priority: 2}}, ready: "bc", want: "Act Dra Act"},
		"draining members keep their order": {
			clusters: [3]cluster{drained(1), drained(2), drained(1)}, ready: "abc", want: "Act Sta Act"},
		"a draining member leaves a headless service too": {
			headless: true, clusters: [3]cluster{{Draining: true}}, ready: "ab", want: "Dra Act Act"},
	} {
		service, ready := netv1alpha1.MergedService{Clusters: test.clusters[:]}, map[string]int{}
		service.Affinity, service.MinReady = test.affinity, test.minReady
		if test.headless {
			service.Type = netv1alpha1.Headless
		}
		for i, name := range []string{"a", "b", "c"} {
			service.Clusters[i].Cluster, ready[name] = name, strings.Count(test.ready, name)
		}
		roles := Assign(service, "a", ready)
		var got []string
		for _, c := range service.Clusters {
			if role, ok := roles[c.Cluster]; ok {
				got = append(got, string(role[:3]))
			} else {
				got = append(got, "-")
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

func TestAsManyPodsGetCallsAsMinReadyAsksAndTheExportersHave(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		coin := func() bool { return random.IntN(3) == 0 }
		var service netv1alpha1.MergedService
		service.Affinity, service.MinReady = []netv1alpha1.Affinity{"", "Local", "Remote"}[random.IntN(3)], random.Int32N(6)
		ready, couldServe, inGoodStanding := map[string]int{}, false, 0
		for i := range 1 + random.IntN(4) {
			c := cluster{Cluster: fmt.Sprint(i), Priority: random.Int32N(3), Drained: coin(), Draining: coin(), SameRegion: coin(), Stale: coin()}
			service.Clusters, ready[c.Cluster] = append(service.Clusters, c), random.IntN(3)
			couldServe = couldServe || ready[c.Cluster] > 0 && !c.Drained
			if !c.Drained && !c.Draining && !c.Stale {
				inGoodStanding += ready[c.Cluster]
			}
		}
		serving := 0
		for name, role := range Assign(service, "0", ready) {
			if role == netv1alpha1.TrafficActive {
				serving += ready[name]
			}
		}
		if serving > 0 != couldServe || serving < min(inGoodStanding, int(service.MinReady)) {
			t.Fatalf("seed %d: %d pods get calls for %+v with %v ready", seed, serving, service, ready)
		}
	}
}
