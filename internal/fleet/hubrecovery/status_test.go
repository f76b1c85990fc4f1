package hubrecovery

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

var web = types.NamespacedName{Namespace: "shop", Name: "web"}

func recordsOf(service string, record Record) Records {
	records := Records{}
	records.Add(types.NamespacedName{Namespace: web.Namespace, Name: service}, record)
	return records
}

func TestAnAnswerWithoutAnExporterIsTakenOnlyOnceThatIsSynced(t *testing.T) {
	service := func(serviceType netv1alpha1.ServiceImportType, clusters ...netv1alpha1.ClusterStatus) (s netv1alpha1.MergedService) {
		s.Type, s.Clusters = serviceType, clusters
		return s
	}
	a, b := netv1alpha1.ClusterStatus{Cluster: "a"}, netv1alpha1.ClusterStatus{Cluster: "b"}
	withStaleA := service(netv1alpha1.ClusterSetIP, netv1alpha1.ClusterStatus{Cluster: "a", Stale: true}, b)
	current, answer := service(netv1alpha1.ClusterSetIP, a, b), service(netv1alpha1.Headless, b)
	saying := func(state State) map[string]State {
		return map[string]State{"a": state, "b": Synced}
	}
	onlyB := map[string]State{"b": Synced}

	for name, test := range map[string]struct {
		members     map[string]State
		unpublished map[string]Records
		undelivered []Failure
		waited      time.Duration
		released    bool
		want        netv1alpha1.MergedService
		decided     bool
	}{
		"the hub has said nothing":       {waited: time.Hour, want: current},
		"it has yet to publish":          {members: saying(Syncing), want: current},
		"the hub does not know it yet":   {members: onlyB, want: current},
		"it has published":               {members: saying(Synced), want: answer, decided: true},
		"it has left":                    {members: saying(Left), want: answer, decided: true},
		"it is stale":                    {members: saying(Stale), want: withStaleA, decided: true},
		"it is stale, and has given way": {members: saying(Stale), released: true, want: answer, decided: true},
		"it is overdue but not stale":    {members: saying(Syncing), waited: SyncTimeout, want: current, decided: true},
		"the hub never learns of it":     {members: onlyB, waited: SyncTimeout, want: withStaleA, decided: true},
		"it cannot write this export": {members: saying(Synced), released: true,
			unpublished: map[string]Records{"a": recordsOf("web", Export)}, want: current, decided: true},
		"it cannot write another export": {members: saying(Synced),
			unpublished: map[string]Records{"a": recordsOf("other", Export)}, want: answer, decided: true},
		"it cannot write a slice": {members: saying(Synced),
			unpublished: map[string]Records{"a": recordsOf("web", Slice("web-pods"))}, want: answer, decided: true},
		"the hub cannot write the answer": {members: saying(Synced),
			undelivered: []Failure{{Records: recordsOf("web", Answer)}}, want: current},
	} {
		status := Status{View: View{Members: test.members, Unpublished: test.unpublished, Undelivered: test.undelivered}, Since: time.Unix(0, 0)}
		got, decided := status.Accept(web, current, answer, map[string]bool{"a": !test.released, "b": true}, status.Since.Add(test.waited))
		if diff := cmp.Diff(test.want, got); diff != "" || decided != test.decided {
			t.Errorf("%s: decided is %t (-want +got):\n%s", name, decided, diff)
		}
	}
}

func TestAFirstImportWaitsOnlyIfEveryExporterIsAway(t *testing.T) {
	answer := netv1alpha1.MergedService{Clusters: []netv1alpha1.ClusterStatus{{Cluster: "a"}, {Cluster: "b"}}}
	for state, want := range map[State]bool{Synced: true, Syncing: false} {
		status := Status{View: View{Members: map[string]State{"a": Syncing, "b": state}}, Since: time.Unix(0, 0)}
		if _, decided := status.Accept(web, netv1alpha1.MergedService{}, answer, nil, status.Since); decided != want {
			t.Errorf("with b %s, decided is %t", state, decided)
		}
	}
}

func TestABackupsExportThatCannotBeReplacedRevertsNothing(t *testing.T) {
	var current, answer netv1alpha1.MergedService
	current.Type, current.Clusters = netv1alpha1.ClusterSetIP, []netv1alpha1.ClusterStatus{{Cluster: "a"}, {Cluster: "b"}}
	answer.Type = netv1alpha1.Headless
	answer.Clusters = []netv1alpha1.ClusterStatus{{Cluster: "a", Drained: true, Stale: true}, {Cluster: "b", Priority: 1}}
	status := Status{View: View{
		Members:     map[string]State{"a": Synced, "b": Synced},
		Unpublished: map[string]Records{"a": recordsOf("web", OldExport)},
	}}

	want := current
	want.Clusters = []netv1alpha1.ClusterStatus{{Cluster: "a", Stale: true}, {Cluster: "b", Priority: 1}}
	if got, _ := status.Accept(web, current, answer, nil, time.Time{}); !cmp.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestADrainAndItsEndApplyBesideABackupsExport(t *testing.T) {
	only := func(c netv1alpha1.ClusterStatus) netv1alpha1.MergedService {
		c.Cluster = "a"
		return netv1alpha1.MergedService{Clusters: []netv1alpha1.ClusterStatus{c}}
	}
	plain := func(priority int32) netv1alpha1.MergedService {
		return only(netv1alpha1.ClusterStatus{Priority: priority})
	}
	drained := func(priority int32) netv1alpha1.MergedService {
		return only(netv1alpha1.ClusterStatus{Draining: true, Priority: 1000, UndrainedPriority: priority})
	}
	status := Status{View: View{Members: map[string]State{"a": Synced}, Unpublished: map[string]Records{"a": recordsOf("web", OldExport)}}}

	// The backup has the priority 7, which the exporter has since changed to 2.
	for name, test := range map[string]struct{ current, answer, want netv1alpha1.MergedService }{
		"it begins": {plain(2), drained(7), drained(2)},
		"it lasts":  {drained(2), drained(7), drained(2)},
		"it ends":   {drained(2), plain(7), plain(2)},
	} {
		if got, _ := status.Accept(web, test.current, test.answer, nil, time.Time{}); !cmp.Equal(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", name, got.Clusters, test.want.Clusters)
		}
	}
}
