package overview

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

var web = types.NamespacedName{Namespace: "shop", Name: "web"}

// hubAndWest returns a fleet in which east exports a service, and west imports it. West cannot read its own name.
func hubAndWest() (*observed.Hub, *observed.Member) {
	hub := &observed.Hub{
		Members: []observed.MemberStatus{
			{Name: "east", State: observed.Joining, Message: "waiting\x1bfor mcs"},
			{Name: "west", State: observed.Joined, Cluster: "uid", Region: "westus", HeartbeatAgeSeconds: new(int64(3))},
		},
		Services: map[types.NamespacedName]*observed.HubService{web: {
			Exporters: []observed.Exporter{{Cluster: "east", Endpoints: observed.Endpoints{Ready: 2, Total: 3}}},
			Importers: []string{"west"},
			Lags:      []observed.Lag{{Reason: "ExporterLagging"}, {Reason: "ExporterLagging"}},
		}},
	}
	balancer := netv1alpha1.MultiClusterService{ObjectMeta: metav1.ObjectMeta{Name: "public"}}
	balancer.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	west := &observed.Member{Context: "admin", UID: "uid", Services: map[types.NamespacedName]*observed.MemberService{
		{Namespace: "shop", Name: "not-shared"}: {HasService: true},
		web: {
			Import:        &observed.Import{Exporters: []string{"east"}, IPs: []string{"10.0.0.9"}},
			Slices:        []observed.Source{{Cluster: "east", Endpoints: observed.Endpoints{Ready: 1, Total: 1}}},
			LoadBalancers: []netv1alpha1.MultiClusterService{balancer},
		},
	}}
	return hub, west
}

func TestTheHubGivesNamesAndCountsAndMembersGiveAddresses(t *testing.T) {
	want := `MEMBER   STATE     HEARTBEAT   REGION   VERSION   TOKEN   MESSAGE
east     Joining   -           -        -         -       waiting for mcs
west     Joined    3s ago      westus   -         -       -

NAMESPACE   SERVICE   EXPORTERS   IMPORTERS   READY   ADDRESSES                       PROBLEMS
shop        web       east        west        2/3     192.0.2.1, 10.0.0.9 (in west)   ExporterLagging
`
	if diff := cmp.Diff(want, Summarize(hubAndWest()).String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWithoutAHubAMembersOwnViewIsShown(t *testing.T) {
	_, west := hubAndWest()
	want := `NAMESPACE   SERVICE   EXPORTERS   IMPORTERS   READY   ADDRESSES                        PROBLEMS
shop        web       east        admin       1/1     192.0.2.1, 10.0.0.9 (in admin)   -
`
	if diff := cmp.Diff(want, Summarize(nil, west).String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnEmptyFleetSaysSo(t *testing.T) {
	if got := Summarize(&observed.Hub{}).String(); got != "The hub has no members.\n\nNo service is exported or imported.\n" {
		t.Errorf("got %q", got)
	}
}

func TestWhichConditionsAreProblems(t *testing.T) {
	is, not := conditions.True, conditions.False
	for title, test := range map[string]struct {
		conditions []metav1.Condition
		want       []string
	}{
		"all is well":   {[]metav1.Condition{is("Ready", "Ready", ""), not("Conflict", "NoConflicts", ""), not("Stale", "Fresh", "")}, nil},
		"a conflict":    {[]metav1.Condition{is("Conflict", "PortConflict", "")}, []string{"Conflict"}},
		"degraded":      {[]metav1.Condition{is("Degraded", "NoPodUp", "")}, []string{"NoPodUp"}},
		"failed":        {[]metav1.Condition{not("Ready", "Failed", "")}, []string{"Failed"}},
		"not valid":     {[]metav1.Condition{not("Ready", "Failed", ""), not("Valid", "NoService", "")}, []string{"NoService"}},
		"not known yet": {[]metav1.Condition{conditions.Unknown("Ready", "Pending", "")}, nil},
	} {
		var service Service
		service.addProblems(test.conditions)
		if diff := cmp.Diff(test.want, service.Problems, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", title, diff)
		}
	}
}

func TestAnExporterOfNodesIsMarked(t *testing.T) {
	hub, west := hubAndWest()
	hub.Services[web].Exporters[0].Nodes = 1
	if row := Summarize(hub, west).Services[0].row(); row[2] != "east (nodes)" || row[4] != "2/3" {
		t.Errorf("the row is %q", row)
	}
}
