package e2e_test

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// cutCall matches the failure of a call that a pod had already accepted.
var cutCall = regexp.MustCompile(`^failed: .*(EOF|connection reset|server closed idle connection|left the pool while the connection)`)

// It does not run in parallel, since a drain moves every test's calls.
func TestDrainingAndUndrainingAMemberLosesNoCall(t *testing.T) {
	g := openGuide(t, "maintenance.md")
	const drains = 4
	both := []string{g.west.Name, g.east.Name}
	g.deploy(g.west, "hello")
	g.deploy(g.east, "hello")
	g.run(`for c in west east; do kubectl fleetnet export hello -n demo --context $c --standard; done
		kubectl fleetnet import hello -n demo --context east`)
	balancer := localfleet.MultiClusterService(g.namespace, "hello")
	balancer.Annotations = map[string]string{netv1alpha1.AnnotationLoadBalancerTier: "Global"}
	fleettest.Ensure(t, g.west, balancer)
	t.Cleanup(func() {
		fleettest.Delete(t, g.west, balancer)
		_, err := g.west.kubectl(context.Background(), "annotate", "namespace", "fleet-member-"+g.west.Name, netv1alpha1.AnnotationDrain+"-")
		fleettest.Must(t, err)
	})

	byName := map[string]callLoop{
		"http://hello." + g.namespace + ".svc.clusterset.local/": {g.west.startCaller(t, g.namespace)},
		"http://hello/": {g.east.startCaller(t, g.namespace)},
	}
	// These clients are nearest to the member that is drained.
	address, outside := g.west.awaitAddress(t, g.namespace, "hello"), openAzure(t).HTTPClient(fakeazure.Source{Region: "westeurope"})
	awaitAnswers := func(throughBalancer string, want ...string) {
		t.Helper()
		for url, loop := range byName {
			loop.awaitAnswers(t, url, want...)
		}
		eventually(t, func() error { return sameSet(request(t.Context(), outside, address, "hello/", 20), throughBalancer) })
	}
	awaitAnswers(g.west.Name, both...)
	for url, loop := range byName {
		loop.start(t, url)
	}
	stopRequests := keepRequesting(t, outside, address)

	g.runThrough("status")
	if err := sameSet(request(t.Context(), outside, address, "hello/", 20), g.east.Name); err != nil {
		t.Errorf("drain has returned, but the load balancer has not moved: %v", err)
	}
	awaitAnswers(g.east.Name, g.east.Name)
	g.runThrough("undrain")
	awaitAnswers(g.west.Name, both...)
	// Each change is over in a moment, so a few more give the callers more chances to fall into a gap.
	for range drains - 1 {
		g.run("kubectl fleetnet drain west --hub-context hub")
		awaitAnswers(g.east.Name, g.east.Name)
		g.run("kubectl fleetnet undrain west --hub-context hub")
		awaitAnswers(g.west.Name, both...)
	}

	// Microsoft says that a region leaves a Global pool with its connections intact. The fake assumes the worst and cuts
	// them, so each drain can cut the one call that is under way. No new connection may fail.
	answers := stopRequests()
	uncut := slices.DeleteFunc(slices.Clone(answers), cutCall.MatchString)
	if cut := len(answers) - len(uncut); cut > drains {
		t.Errorf("%d drains cut %d calls through the load balancer: %v", drains, cut, tally(answers))
	} else {
		t.Logf("%d drains cut %d calls through the load balancer", drains, cut)
	}
	requireNoFailure(t, "through the load balancer", uncut, both...)
	for url, loop := range byName {
		requireNoFailure(t, "to "+url, loop.stop(t), both...)
	}
}

// keepRequesting calls an address on a new connection about 20 times a second, with no retry, until it is stopped.
func keepRequesting(t *testing.T, from *http.Client, address string) (stop func() []string) {
	var answers []string
	var caller sync.WaitGroup
	running, cancel := context.WithCancel(t.Context())
	caller.Go(func() {
		wait.Until(func() { answers = append(answers, request(t.Context(), from, address, "hello/", 1)...) }, 50*time.Millisecond, running.Done())
	})
	return func() []string {
		cancel()
		caller.Wait()
		return answers
	}
}
