package explain

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/fill"
)

// askAboutFront adds a Service called front that web fills, and makes it the one to explain.
func (w *world) askAboutFront() *observed.Fill {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "front", Annotations: map[string]string{netv1alpha1.AnnotationImport: "web"},
	}}
	f := &observed.Fill{
		Service: service, Status: new(fill.Decide(fill.Input{Service: service})),
		Sources: []observed.Source{{Cluster: "west", Endpoints: observed.Endpoints{Ready: 3, Total: 3}}},
	}
	w.Service = types.NamespacedName{Namespace: "shop", Name: "front"}
	w.Member.Services[w.Service], w.local.Fills = &observed.MemberService{HasService: true, Fill: f}, []*observed.Fill{f}
	return f
}

func TestTheFindingsOfAFilledService(t *testing.T) {
	report := func(f *observed.Fill, reason string) {
		f.Status.Problems = []conditions.Problem{{Reason: reason, Message: "something"}}
	}
	lostTheHub := &eventsv1.Event{Reason: netv1alpha1.ReasonHubUnreachable}
	for name, test := range map[string]struct {
		change func(*world, *observed.Fill)
		want   string
	}{
		"all is well":           {func(*world, *observed.Fill) {}, ""},
		"member-net is too old": {func(_ *world, f *observed.Fill) { f.Status = nil }, "Fill Broken NotFilled"},
		"an edit is not answered": {func(_ *world, f *observed.Fill) {
			f.Service.Annotations[netv1alpha1.AnnotationImportClusters] = "east"
		}, "Fill Broken Pending"},
		"the chosen cluster has no pod": {func(_ *world, f *observed.Fill) { f.Sources = nil }, "Fill Broken NoReadyPod"},
		"a typo keeps the endpoints": {func(_ *world, f *observed.Fill) {
			report(f, netv1alpha1.ReasonInvalidAnnotation)
		}, "Fill Warning InvalidAnnotation"},
		"kube-proxy ignores the endpoints": {func(_ *world, f *observed.Fill) {
			report(f, netv1alpha1.ReasonLocalTrafficPolicy)
		}, "Fill Broken LocalTrafficPolicy"},
		"only an event tells of the hub": {func(w *world, f *observed.Fill) {
			w.Hub, w.local.Import.OnlyAnnotated, f.LinkWarning = nil, true, lostTheHub
		}, "Fill Warning HubUnreachable"},
		"the hub shows that the event is over": {func(w *world, f *observed.Fill) {
			w.local.Import.OnlyAnnotated, f.LinkWarning = true, lostTheHub
		}, ""},
		"its callers need no clusterset.local": {func(w *world, _ *observed.Fill) { w.Member.DNS = observed.DNS{} }, "DNS Warning DNSNotSetUp"},
		"but those of the fleet service do": {func(w *world, _ *observed.Fill) {
			w.Member.DNS, w.Service.Name = observed.DNS{}, "web"
		}, "DNS Broken DNSNotSetUp"},
	} {
		w := newWorld()
		test.change(w, w.askAboutFront())
		got, result := "", Check(w.Input)
		for _, hop := range result.Hops {
			if hop.Reason != "" {
				got += hop.Name + " " + string(hop.State) + " " + hop.Reason
			}
		}
		if got != test.want {
			t.Errorf("%s: want %q, but the report is:\n%s", name, test.want, result)
		}
	}
}
