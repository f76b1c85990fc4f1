package explain

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

func TestTheNetworkHopNamesAnOverlayOrAnOverlap(t *testing.T) {
	callEastAt := func(w *world, address string) {
		w.local.Slices[0].Traffic = netv1alpha1.TrafficActive
		w.local.PodAddresses = map[string][]netip.Addr{"east": {netip.MustParseAddr(address)}, "west": {netip.MustParseAddr("10.244.0.9")}}
	}
	onOverlay := func(w *world, endpoints string) {
		w.Hub, w.Member.Network = nil, observed.Network{Kind: podnetwork.Overlay, DefaultEndpoints: endpoints}
	}
	for name, test := range map[string]struct {
		change       func(*world)
		want, remedy string
	}{
		"routed pods": {change: func(w *world) { callEastAt(w, "10.2.0.4") }},
		"this overlay exports pods": {func(w *world) { onOverlay(w, "pods") },
			"Broken OverlayNetwork", "in west, run: kubectl fleetnet export web -n shop --endpoints nodes"},
		"this overlay exports nodes": {change: func(w *world) { onOverlay(w, "nodes") }, want: "OK "},
		"its export asks for pods": {func(w *world) { onOverlay(w, "nodes"); w.local.Export.Endpoints = "pods" },
			"Broken OverlayNetwork", "in west"},
		"its member-net is too old to export nodes": {func(w *world) {
			w.Member.Network.Kind, w.local.Export.Endpoints = podnetwork.Overlay, "nodes"
		}, "Broken OverlayNetwork", "in west"},
		"this overlay only imports": {change: func(w *world) { onOverlay(w, "pods"); w.local.Export = nil }},
		"kubenet may have routes":   {func(w *world) { w.Member.Network.Kind = podnetwork.Kubenet }, "Warning OverlayNetwork", "in west"},
		"another overlay exports pods": {func(w *world) { callEastAt(w, "192.168.0.4"); w.Hub.Members[0].Overlay = podnetwork.Overlay },
			"Broken OverlayNetwork", "in east"},
		"it is on standby": {func(w *world) { w.Hub.Members[0].Overlay = podnetwork.Overlay }, "Warning OverlayNetwork", "in east"},
		"it exports nodes": {change: func(w *world) {
			w.Hub.Members[0].Overlay, w.shared.Exporters[0].ExportsNodes = podnetwork.Overlay, true
		}, want: "OK "},
		"only its addresses tell": {func(w *world) { callEastAt(w, "10.244.0.4") }, "Warning OverlayNetwork", "in east"},
		"they are this overlay's too": {func(w *world) { callEastAt(w, "10.244.0.4"); onOverlay(w, "nodes") },
			"Broken OverlayNetwork", "in east"},
		"a pod here has an imported address": {func(w *world) {
			callEastAt(w, "192.168.0.4")
			w.Member.Network.Pods.ByAddress = map[netip.Addr]string{netip.MustParseAddr("192.168.0.4"): "other/pod"}
		}, "Broken PodRangeOverlap", "in east"},
		"the pods here are in the same network": {func(w *world) {
			callEastAt(w, "192.168.0.4")
			w.Member.Network.Pods.LikelyRanges = []netip.Prefix{netip.MustParsePrefix("192.168.0.0/16")}
		}, "Warning PodRangeOverlap", "in east"},
		"only this cluster's own endpoints are its pods": {change: func(w *world) {
			callEastAt(w, "10.2.0.4")
			w.Member.Network.Pods.ByAddress = map[netip.Addr]string{netip.MustParseAddr("10.244.0.9"): "shop/web"}
		}},
		"a switch is under way": {func(w *world) {
			w.local.Export.Conditions = append(w.local.Export.Conditions, conditions.True("Switching", "Pending", ""))
		}, "Warning Switching", "if this lasts"},
		"the hub is too old to store the kind": {change: func(w *world) {
			w.Member.Network, w.local.Export.HasCompanion = observed.Network{Kind: podnetwork.Overlay, DefaultEndpoints: "nodes"}, true
		}, want: "OK "},
		"member-net leaves them out": {func(w *world) {
			w.local.Import.Conditions = append(w.local.Import.Conditions, conditions.True("Degraded", "PodRangeOverlap", "of east"))
		}, "Broken PodRangeOverlap", "--endpoints nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			test.change(w)
			report := Check(w.Input)
			var hop Hop
			var got string
			if i := slices.IndexFunc(report.Hops, func(hop Hop) bool { return hop.Name == "Network" }); i >= 0 {
				hop = report.Hops[i]
				got = string(hop.State) + " " + hop.Reason
			}
			if got != test.want || !strings.Contains(hop.Remedy, test.remedy) || hop.State == Broken && report.FirstBroken.Name != hop.Name {
				t.Errorf("want %q with the remedy %q, got:\n%s", test.want, test.remedy, report)
			}
		})
	}
}

func TestTheTreeShowsWhichPodsAreCalledThroughNodes(t *testing.T) {
	w := newWorld()
	w.Hub, w.local.Slices[0].Nodes = nil, 2
	tree := Check(w.Input).String()
	for _, want := range []string{"ok       other clusters call the pods of east through their nodes", "2/4 ready  through 2 nodes, Standby"} {
		if !strings.Contains(tree, want) {
			t.Errorf("want %q in:\n%s", want, tree)
		}
	}
}
