package imports

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

var (
	web   = types.NamespacedName{Namespace: "shop", Name: "web"}
	start = time.Unix(1000, 0)
)

// input is a member whose hub has heard from the exporters east and west, after some changes.
func input(changes ...func(*Input)) Input {
	hub := &FromHub{Connected: start, LastEvent: start}
	hub.Recovery.Since, hub.Recovery.Members = start, map[string]hubrecovery.State{"east": hubrecovery.Synced, "west": hubrecovery.Synced}
	in := Input{Key: web, Target: Target(web), Namespace: &corev1.Namespace{}, StandardAPI: true, FromHub: hub}
	for _, change := range changes {
		change(&in)
	}
	return in
}

func exportedBy(cluster string) netv1alpha1.MergedService {
	return netv1alpha1.MergedService{Standard: true, Clusters: []netv1alpha1.ClusterStatus{{Cluster: cluster}}}
}

func requested(in *Input)   { in.Fleet = &netv1alpha1.ServiceImport{} }
func offered(in *Input)     { in.FromHub.Offered = true }
func noHub(in *Input)       { in.FromHub = nil }
func westSyncing(in *Input) { in.FromHub.Recovery.Members["west"] = hubrecovery.Syncing }

func answeredEast(in *Input) {
	in.FromHub.Answer = &netv1alpha1.InternalServiceImportStatus{MergedService: exportedBy("east")}
}

func hadWest(in *Input) {
	in.Derived = &corev1.Service{}
	Import{Service: exportedBy("west")}.Remember(&in.Derived.ObjectMeta)
}

func TestWhatIsImported(t *testing.T) {
	var (
		noNamespace = func(in *Input) { in.Namespace = nil }
		terminating = func(in *Input) { in.Namespace.DeletionTimestamp = &metav1.Time{} }
		leaving     = func(in *Input) { in.Leaving = true }
		claimed     = func(in *Input) { in.Claimed = true }
		nameTaken   = func(in *Input) { in.NameTaken = true }
		crdFault    = func(in *Input) { in.CRDFault = &conditions.Problem{} }
		switchedOff = func(in *Input) { in.StandardAPI = false }
		longAgo     = func(in *Input) { in.FromHub.Recovery.Since = start.Add(-hubrecovery.SyncTimeout) }
	)
	type outcome struct {
		exporter                                  string
		wanted, decided, standard, foreign, fault bool
	}
	east := outcome{exporter: "east", wanted: true, decided: true, standard: true}
	west := outcome{exporter: "west", wanted: true, standard: true}
	for name, test := range map[string]struct {
		in   Input
		want outcome
	}{
		"nobody asks":                    {input(), outcome{decided: true}},
		"a request without an answer":    {input(requested), outcome{wanted: true}},
		"a MultiClusterService asks":     {input(claimed), outcome{wanted: true}},
		"an offer is taken up":           {input(offered, answeredEast), east},
		"an offer without the namespace": {input(offered, noNamespace), outcome{decided: true}},
		"the namespace is being deleted": {input(requested, answeredEast, terminating), outcome{decided: true}},
		"the member is leaving":          {input(requested, answeredEast, leaving), outcome{decided: true}},
		"another's import has the name":  {input(offered, nameTaken), outcome{decided: true, foreign: true}},
		"an unusable CRD begins nothing": {input(offered, crdFault), outcome{decided: true, fault: true}},
		"an unusable CRD ends nothing":   {input(hadWest, noHub, crdFault), outcome{exporter: "west", wanted: true, standard: true, fault: true}},
		"the standard API is off":        {input(requested, answeredEast, switchedOff), outcome{exporter: "east", wanted: true, decided: true}},
		"the hub is away":                {input(hadWest, noHub), west},
		"an exporter has yet to sync":    {input(hadWest, answeredEast, westSyncing), west},
		"the wait for it is over":        {input(hadWest, answeredEast, westSyncing, longAgo), east},
		"an exporter has withdrawn":      {input(hadWest, answeredEast), east},
	} {
		i := Decide(test.in, start)
		got := outcome{"", i.Wanted, i.Decided, i.Service.Standard, i.Foreign, i.StandardFault != nil}
		for _, cluster := range i.Service.Clusters {
			got.exporter += cluster.Cluster
		}
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestWaitingBecomesAFaultOnlyAfterTheTimeout(t *testing.T) {
	var (
		noView       = func(in *Input) { in.FromHub.Recovery.Members = nil }
		answeredSelf = func(in *Input) {
			in.FromHub.Answer = &netv1alpha1.InternalServiceImportStatus{MergedService: exportedBy("self")}
		}
		overdue = func(in *Input) { in.FromHub.Recovery.Overdue = []string{"self"} }
		marked  = func(in *Input) { in.FromHub.Answer.Clusters[0].Stale = true }
	)
	// The hub gives a cause once a failure has lasted, unless it can no longer write the view.
	failedOnce := func(in *Input) {
		records := hubrecovery.Records{}
		records.Add(web, hubrecovery.Answer)
		in.FromHub.Recovery.Undelivered = []hubrecovery.Failure{{Records: records}}
		in.FromHub.Recovery.Since, in.FromHub.Recovery.Received = start.Add(-time.Hour), start
	}
	viewHas := func(member string, state hubrecovery.State) func(*Input) {
		return func(in *Input) { in.FromHub.Recovery.Members[member] = state }
	}
	for name, test := range map[string]struct {
		in             Input
		requestFailure string
		early, late    []string
	}{
		"all is well":                {in: input(requested, answeredEast)},
		"the session is unanswered":  {in: input(requested, noView), late: []string{netv1alpha1.ReasonHubNotAnswering}},
		"the request is unanswered":  {in: input(requested), late: []string{netv1alpha1.ReasonHubNotAnswering}},
		"an exporter has not synced": {in: input(hadWest, answeredEast, westSyncing), late: []string{netv1alpha1.ReasonExporterLagging}},
		"this cluster has not synced": {
			in: input(requested, answeredSelf, viewHas("self", hubrecovery.Syncing)), late: []string{netv1alpha1.ReasonHubNotAnswering},
		},
		"this cluster is only overdue": {in: input(requested, answeredSelf, viewHas("self", hubrecovery.Synced), overdue)},
		"the Stale condition tells":    {in: input(requested, answeredEast, viewHas("east", hubrecovery.Stale), marked)},
		"the view has missed an exporter's return": {
			in: input(requested, answeredEast, viewHas("east", hubrecovery.Stale)), late: []string{netv1alpha1.ReasonExporterLagging},
		},
		"a stale exporter is in a held answer alone": {
			in:   input(hadWest, answeredEast, viewHas("east", hubrecovery.Syncing), marked),
			late: []string{netv1alpha1.ReasonExporterLagging},
		},
		"the view has missed the end of a failure": {
			in: input(hadWest, answeredEast, failedOnce), late: []string{netv1alpha1.ReasonHubWriteFailed},
		},
		"the request is refused": {
			input(requested), "quota", []string{netv1alpha1.ReasonWriteFailed}, []string{netv1alpha1.ReasonWriteFailed},
		},
	} {
		for waited, want := range map[time.Duration][]string{hubTimeout - time.Second: test.early, hubTimeout: test.late} {
			u := Decide(test.in, start).CheckUpstream(test.in.FromHub, "self", test.requestFailure, start.Add(waited))
			var got []string
			for _, problem := range u.Problems {
				got = append(got, problem.Reason)
			}
			faultIsToCome := len(want) < len(test.late)
			if !slices.Equal(got, want) || faultIsToCome != (u.RecheckAfter == time.Second) {
				t.Errorf("%s, after %v: got %v and a recheck in %v, want %v", name, waited, got, u.RecheckAfter, want)
			}
		}
	}
}

func TestACopyOfOurObjectIsNotOurs(t *testing.T) {
	marked := func(namespace, name string) metav1.ObjectMeta {
		object := metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{AnnotationDerivedService: Target(web).Name}}
		Mark(&object, web.Name)
		return object
	}
	for object, want := range map[metav1.Object]bool{
		&corev1.Service{ObjectMeta: marked("shop", Target(web).Name)}:  true,
		&corev1.Service{ObjectMeta: marked("shop", "copy")}:            false,
		&corev1.Service{ObjectMeta: marked("other", Target(web).Name)}: false,
		&mcsv1beta1.ServiceImport{ObjectMeta: marked("shop", "web")}:   true,
		&mcsv1alpha1.ServiceImport{ObjectMeta: marked("shop", "web")}:  true,
		&mcsv1beta1.ServiceImport{ObjectMeta: marked("other", "web")}:  false,
	} {
		if got := IsOurs(object); got != want {
			t.Errorf("%T %s/%s: got %t, want %t", object, object.GetNamespace(), object.GetName(), got, want)
		}
	}
}

// The derived Service gives a silent exporter's slices up for a live one's. A Service that is confined to that exporter does not.
func TestAnExporterThatOnlyAFilledServiceUsesOutlastsAReplacedHub(t *testing.T) {
	in := input(hadWest, answeredEast, westSyncing)
	in.FromHub.Recovery.Since, in.Filled = start.Add(-hubrecovery.SyncTimeout), true
	fromWest := metav1.ObjectMeta{Labels: map[string]string{netv1alpha1.LabelSourceCluster: "west"}}
	in.FillSlices = []*discoveryv1.EndpointSlice{{ObjectMeta: fromWest}}
	if service := Decide(in, start).Service; hubrecovery.IndexOfCluster(service, "west") < 0 {
		t.Errorf("the import has only %+v", service.Clusters)
	}
}
