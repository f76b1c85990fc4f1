package drainprobe

import (
	"strings"
	"testing"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
)

func TestAnImportHasMovedOnlyOnTheHubsCurrentAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		change        func(*imports.Import)
		failure, want string
	}{
		"it follows":                 {change: func(*imports.Import) {}},
		"a slice cannot be written":  {change: func(*imports.Import) {}, failure: "quota", want: "quota"},
		"the member is no exporter":  {change: func(i *imports.Import) { i.Service.Clusters, i.Decided = nil, false }, failure: "quota"},
		"the answer lacks the drain": {change: func(i *imports.Import) { i.Service.Clusters[0].Draining = false }, want: "does not show"},
		"it has only what it had":    {change: func(i *imports.Import) { i.Decided = false }, want: "keeps what it had"},
		"the hub lacks the export": {want: "until west has published", change: func(i *imports.Import) {
			i.Service.Clusters[0].Draining, i.Recovery.Members["west"] = false, hubrecovery.Syncing
		}},
		"the answer cannot be stored": {want: "webhook", change: func(i *imports.Import) {
			failure := hubrecovery.Failure{Cause: "webhook", Records: hubrecovery.Records{}}
			failure.Records.Add(i.Key, hubrecovery.Answer)
			i.Recovery.Undelivered = []hubrecovery.Failure{failure}
		}},
	} {
		i := imports.Import{Decided: true}
		i.Key.Namespace, i.Key.Name, i.Service.Clusters = "shop", "web", []netv1alpha1.ClusterStatus{{Cluster: "west", Draining: true}}
		i.Recovery.Members = map[string]hubrecovery.State{"west": hubrecovery.Synced}
		test.change(&i)
		got := whyNotMoved(i, draincheck.Check{Member: "west", Draining: true}, test.failure)
		if (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("%s: the cause is %q, want %q", name, got, test.want)
		}
	}
}
