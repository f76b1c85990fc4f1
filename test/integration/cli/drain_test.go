package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// A drain is of a whole member, so none of these tests runs in parallel.

// annotateMember changes annotations of a member's hub namespace, given as JSON, and ends any drain with the test.
func annotateMember(t *testing.T, number int, annotations string) {
	t.Helper()
	undrainAfter(t, number)
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {`+annotations+`}}}`))
	fleettest.Must(t, fleet.Hub.Patch(t.Context(), localfleet.Namespace(fleet.Member(number).HubNamespace), patch))
}

func undrainAfter(t *testing.T, number int) {
	t.Cleanup(func() {
		line := []string{"kubectl-fleetnet", "undrain", fleet.Member(number).Name, "--context=hub", "--wait=false"}
		line = append(line, "--kubeconfig="+fleet.Kubeconfig)
		if streams, _, _, errOut := genericiooptions.NewTestIOStreams(); cli.Run(context.Background(), line, streams) != done {
			t.Error(errOut)
		}
	})
}

func memberAnnotations(t *testing.T, number int) map[string]string {
	namespace := &corev1.Namespace{}
	fleettest.Must(t, fleet.Hub.Get(t.Context(), client.ObjectKey{Name: fleet.Member(number).HubNamespace}, namespace))
	return namespace.Annotations
}

func (a app) key() client.ObjectKey { return client.ObjectKey{Namespace: a.namespace, Name: "web"} }

// routesTo returns an error unless a member's Service has imported endpoints of exactly these clusters.
func (a app) routesTo(number int, service string, want ...string) error {
	var list discoveryv1.EndpointSliceList
	err := fleet.Member(number).List(a.t.Context(), &list, client.InNamespace(a.namespace),
		client.MatchingLabels{discoveryv1.LabelServiceName: service}, client.HasLabels{netv1alpha1.LabelSourceCluster})
	got := sets.New[string]()
	for _, slice := range list.Items {
		got.Insert(slice.Labels[netv1alpha1.LabelSourceCluster])
	}
	if err == nil && !got.Equal(sets.New(want...)) {
		err = fmt.Errorf("Service %s of member-%d leads to %v, want %v", service, number, sets.List(got), want)
	}
	return err
}

// importRoutesTo is routesTo for the derived Service.
func (a app) importRoutesTo(number int, want ...string) error {
	return a.routesTo(number, names.DerivedService(a.key()), want...)
}

func TestDrainSaysWhatStaysAndReturnsOnceTheRestHasMoved(t *testing.T) {
	shared, sole, headless := newApp(t, 1, 2, 3), newApp(t, 1, 2), newApp(t, 1, 2, 3)
	shared.export(1, 2, "")
	shared.export(3, 1, "--priority 1")
	sole.export(1, 1, "")
	sole.imports(2)
	for _, number := range []int{1, 3} {
		headless.exportHeadless(number)
	}
	headless.imports(2)
	plugin(t, "import web -n %s --context member-2", shared.namespace).must(t, done)
	plugin(t, "import web -n %s --context member-2 --name pinned --clusters member-1", shared.namespace).must(t, done)
	sole.works(2, "go to 1 ready")
	headless.works(2, "go to 2 ready")
	undrainAfter(t, 1)

	stays := sole.key().String() + ": no other cluster exports it"
	plugin(t, "drain member-1 --context hub --dry-run").must(t, done, stays, "leave the fleet's DNS: "+headless.key().String(), "(dry run)")
	if _, isSet := memberAnnotations(t, 1)[netv1alpha1.AnnotationDrain]; isSet {
		t.Fatal("a dry run has drained the member")
	}

	// Nothing below waits: the command has.
	for range 3 {
		t.Log(plugin(t, "drain Member-1 --hub-context hub").must(t, done, stays, "member-1 is drained",
			"member-2: import "+sole.key().String(), "member-2: Service "+shared.namespace+"/pinned"))
		fleettest.Must(t, shared.importRoutesTo(2, "member-3"))
		fleettest.Must(t, shared.routesTo(2, "web", "member-3"))
		fleettest.Must(t, shared.routesTo(2, "pinned", "member-1"))
		fleettest.Must(t, sole.importRoutesTo(2, "member-1"))
		fleettest.Must(t, headless.importRoutesTo(2, "member-3"))

		plugin(t, "undrain fleet-member-member-1 --context hub").must(t, done, "member-1 takes calls again")
		fleettest.Must(t, shared.importRoutesTo(2, "member-1"))
		fleettest.Must(t, shared.routesTo(2, "web", "member-1"))
		fleettest.Must(t, headless.importRoutesTo(2, "member-1", "member-3"))
	}
	fleettest.Eventually(t, func() error { return noCheckIsLeft(t) })
}

func noCheckIsLeft(t *testing.T) error {
	var memberships clusterv1beta1.InternalMemberClusterList
	fleettest.Must(t, fleet.Hub.List(t.Context(), &memberships))
	for _, membership := range memberships.Items {
		if checks := draincheck.ChecksOf(&membership); len(checks) > 0 {
			return fmt.Errorf("%s still has the checks %v", membership.Name, checks)
		}
	}
	return nil
}

func TestADrainShowsWhereverOneWouldLook(t *testing.T) {
	a := newApp(t, 1, 2, 3)
	a.export(1, 1, "")
	a.export(3, 1, "")
	a.imports(2)
	isShownAsDrained := func(want bool) func() error {
		return func() error {
			export := &netv1alpha1.ServiceExport{}
			fleettest.Must(t, fleet.Member(1).Get(t.Context(), a.key(), export))
			inMetric := slices.Contains(scrape(t, fleet.HubNet), `fleetnet_member_drained{member="member-1"} 1`)
			if inStatus := meta.IsStatusConditionTrue(export.Status.Conditions, netv1alpha1.ConditionDrained); inStatus != want || inMetric != want {
				return fmt.Errorf("the metric says %t, and the export has %+v", inMetric, export.Status.Conditions)
			}
			return nil
		}
	}
	undrainAfter(t, 1)
	plugin(t, "drain member-1 --context hub --wait=false").must(t, done, "is marked as drained")
	fleettest.Eventually(t, isShownAsDrained(true))
	eventually(t, "status --context hub", done, "member-1 Joined,Drained", a.namespace+" web member-1 (drained), member-3")
	a.works(1, "Warning: Hub (MemberDrained)", "kubectl fleetnet undrain member-1")
	a.works(2, "Warning: Hub (MemberDrained)", "member-1 1/1 ready Drained", "go to 1 ready")
	wantCompletion(t, "member-1\n:4\n", "undrain", "--context=hub")
	wantCompletion(t, "member-1\nmember-2\nmember-3\n:4\n", "drain", "--hub-context=hub")

	plugin(t, "undrain member-1 --context hub").must(t, done)
	fleettest.Eventually(t, isShownAsDrained(false))
}

func wantCompletion(t *testing.T, want string, words ...string) {
	t.Helper()
	streams, _, out, _ := genericiooptions.NewTestIOStreams()
	line := slices.Concat([]string{"kubectl_complete-fleetnet"}, words, []string{"--kubeconfig=" + fleet.Kubeconfig, ""})
	if cli.Run(t.Context(), line, streams); out.String() != want {
		t.Errorf("%v is completed with %q, want %q", words, out, want)
	}
}

func TestADrainAnnotationThatCannotBeReadIsNamed(t *testing.T) {
	a := newApp(t, 1)
	a.export(1, 1, "")
	for annotations, named := range map[string]string{
		`"networking.fleet.azure.com/drain": "ture"`:   `is "ture"; it must be true or false`,
		`"networking.fleet.azure.com/drained": "true"`: `/drained" of namespace fleet-member-member-1 is misspelt`,
	} {
		annotateMember(t, 1, annotations)
		fleettest.Eventually(t, func() error { return warned(t, fleet.Hub, fleet.Member(1).HubNamespace, named) })
		eventually(t, "status --context hub", done, named)
		a.works(1, "Warning: Export (InvalidAnnotation)", named)

		plugin(t, "undrain member-1 --context hub").must(t, done)
		eventually(t, a.explain(1, withHub), done, "Export ok", "Hub ok")
	}
}

func warned(t *testing.T, cluster *localfleet.Cluster, regarding, phrase string) error {
	var events eventsv1.EventList
	fleettest.Must(t, cluster.List(t.Context(), &events, client.MatchingFields{"regarding.name": regarding, "type": corev1.EventTypeWarning}))
	if !slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return strings.Contains(e.Note, phrase) }) {
		return fmt.Errorf("none of the %d warnings about %s says %q", len(events.Items), regarding, phrase)
	}
	return nil
}

func TestDrainNamesWhoHasNotMoved(t *testing.T) {
	a := newApp(t, 1, 2, 3)
	a.export(1, 1, "")
	a.export(3, 1, "")
	plugin(t, "import web -n %s --context member-2", a.namespace).must(t, done, "2 imported")
	undrainAfter(t, 1)
	undrainAfter(t, 2)
	const drain = "drain member-1 --context hub"
	step := steps(t)

	step("a write fails for a filled Service alone", func(t *testing.T) {
		fleettest.Obstruct(t, fleet.Member(2).Deny, localfleet.WriteMatch{
			Resource: "endpointslices", Namespace: a.namespace, Where: "SELF.metadata.name.startsWith('web-fleet-')", Message: "frozen",
		})
		t.Log(eventually(t, drain+" --timeout 3s", timedOut, "These have not moved: member-2: import "+a.key().String(), "frozen"))
	})
	plugin(t, drain).must(t, done)
	fleettest.Must(t, a.routesTo(2, "web", "member-3"))

	step("an importer is away, and its reply to the last drain is still on the hub", func(t *testing.T) {
		stop(t, fleet.Member(2).Net)
		plugin(t, "undrain member-1 --context hub --wait=false").must(t, done)
		eventually(t, "undrain member-2 --context hub --dry-run", done, "Warning: member-2 is Stale")
		eventually(t, drain+" --timeout 2s", timedOut, "member-2: it is stale", "the change stays")
		plugin(t, "drain member-2 --context hub --wait=false").must(t, done)
		eventually(t, drain+" --timeout 5s", broken, "cannot confirm the change: member-2: it is stale")
		plugin(t, "undrain member-2 --context hub --wait=false").must(t, done)
	})
	step("hub-net is down", func(t *testing.T) {
		stop(t, fleet.HubNet)
		eventually(t, drain+" --timeout 1s", timedOut, "hub-net has not taken up the change")
	})
	plugin(t, drain).must(t, done)
}

// whileWaiting runs drain, which must not be able to finish, and calls meanwhile once it has begun to wait.
func whileWaiting(t *testing.T, meanwhile func()) result {
	ended := make(chan result, 1)
	go func() { ended <- plugin(t, "drain member-1 --context hub") }()
	fleettest.Eventually(t, func() error {
		if noCheckIsLeft(t) == nil {
			return errors.New("the hub has posted no check")
		}
		return nil
	})
	meanwhile()
	return <-ended
}

func TestADrainThatIsInterruptedOrOverruledSaysSoAndCleansUp(t *testing.T) {
	a := newApp(t, 1, 2, 3)
	a.export(1, 1, "")
	a.export(3, 1, "")
	a.imports(2)
	a.works(2, "go to 2 ready")
	fleettest.Obstruct(t, fleet.Member(2).Deny, localfleet.WriteMatch{Resource: "endpointslices", Namespace: a.namespace})
	undrainAfter(t, 1)
	fleettest.Eventually(t, func() error { return noCheckIsLeft(t) })

	// The plugin runs in this process.
	pressCtrlC := func() { fleettest.Must(t, syscall.Kill(os.Getpid(), syscall.SIGINT)) }
	whileWaiting(t, pressCtrlC).must(t, failed, "interrupted; the change stays")
	annotations := memberAnnotations(t, 1)
	if annotations[netv1alpha1.AnnotationDrain] != "true" || annotations[draincheck.AnnotationID] != "" {
		t.Errorf("the member has the annotations %v", annotations)
	}
	fleettest.Eventually(t, func() error { return noCheckIsLeft(t) })

	whileWaiting(t, func() { annotateMember(t, 1, `"networking.fleet.azure.com/drain": null`) }).
		must(t, failed, "someone has changed annotation")
}

func TestDrainRefusesWhatItCannotMean(t *testing.T) {
	t.Parallel()
	plugin(t, "drain membr-1 --context hub").must(t, failed, "no member membr-1", "member-1, member-2, member-3")
	plugin(t, "drain member-1 --context member-1").must(t, failed, "not a fleetnet hub", "--hub-context")
	plugin(t, "drain member-1 --context hub -n shop").must(t, usage, "--weight 0")
	plugin(t, "undrain --context hub").must(t, usage)
}

// caller calls one address of a load balancer from one region.
type caller struct{ address, region string }

// call returns the member that has answered.
func (c caller) call() (string, error) {
	response, err := fleet.Azure.HTTPClient(fakeazure.Source{Region: c.region}).Get("http://" + c.address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	member, _, _ := strings.Cut(string(body), " ")
	return member, err
}

func (c caller) reaches(want ...string) error {
	got := sets.New[string]()
	for range 8 {
		member, err := c.call()
		if err != nil {
			return err
		}
		got.Insert(member)
	}
	if !got.Equal(sets.New(want...)) {
		return fmt.Errorf("from %s, %s leads to %v, want %v", c.region, c.address, sets.List(got), want)
	}
	return nil
}

// cutCall matches the failure of a call whose connection to a pod had been made. The last form is
// the fake's for a cut that comes after the pod has accepted, and before the client has been told.
var cutCall = regexp.MustCompile(`EOF|connection reset|server closed idle connection|left the pool while the connection was being made`)

// lostDuring returns the calls that fail while something is done. Each caller makes one at a time.
func lostDuring(t *testing.T, callers []caller, do func()) (lost []error) {
	ctx, stop := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	var mu sync.Mutex
	for _, c := range callers {
		calling.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if _, err := c.call(); err != nil {
					mu.Lock()
					lost = append(lost, fmt.Errorf("%v: %w", c, err))
					mu.Unlock()
				}
			}
		})
	}
	defer stop()
	do()
	stop()
	calling.Wait()
	return lost
}

func TestDrainWaitsForAzureAndTheLoadBalancerLosesNoCall(t *testing.T) {
	a, ctx := newApp(t, 1, 2, 3), t.Context()
	for _, member := range fleet.Members {
		pod, err := member.StartPod(ctx, 8080)
		fleettest.Must(t, err)
		service := localfleet.Service(a.namespace, "web")
		fleettest.Ensure(t, member, service, localfleet.EndpointSlice(service, pod.IP), localfleet.ServiceExport(a.namespace, "web"))
	}
	a.balances(2)
	mcs := &netv1alpha1.MultiClusterService{}
	t.Cleanup(func() { fleettest.Delete(t, fleet.Member(2), mcs) })
	var globalWest, globalEast, west, east caller
	fleettest.Eventually(t, func() error {
		fleettest.Must(t, fleet.Member(2).Get(ctx, a.key(), mcs))
		addresses := mcs.Status.LoadBalancer.Ingress
		if len(addresses) != 3 {
			return fmt.Errorf("the addresses are %v", addresses)
		}
		globalWest, globalEast = caller{addresses[0].IP, "westeurope"}, caller{addresses[0].IP, "eastus2"}
		west, east = caller{addresses[1].IP, "westeurope"}, caller{addresses[2].IP, "eastus2"}
		return errors.Join(globalWest.reaches("member-1", "member-2"), globalEast.reaches("member-3"), east.reaches("member-3"))
	})
	callers := []caller{globalWest, globalEast, west, east}
	fleettest.Must(t, fleet.Azure.Configure(ctx, fakeazure.Settings{OperationDelay: 300 * time.Millisecond, IdleRegionsDrawTraffic: true}))
	t.Cleanup(func() { fleettest.Must(t, fleet.Azure.Configure(context.Background(), fakeazure.Settings{})) })
	undrainAfter(t, 1)
	undrainAfter(t, 3)

	lost := lostDuring(t, callers, func() {
		plugin(t, "drain member-1 --context hub").must(t, done)
		fleettest.Must(t, errors.Join(globalWest.reaches("member-2"), west.reaches("member-2")))
		plugin(t, "undrain member-1 --context hub").must(t, done)
		fleettest.Must(t, west.reaches("member-1", "member-2"))
	})
	if len(lost) > 0 {
		t.Errorf("within a VNet, these calls were lost: %v", lost)
	}

	lost = lostDuring(t, callers, func() {
		t.Log(plugin(t, "drain member-3 --context hub").must(t, done, "the regional address in vnet-b still leads to member-3"))
		fleettest.Must(t, errors.Join(globalEast.reaches("member-1", "member-2"), east.reaches("member-3")))
		plugin(t, "undrain member-3 --context hub").must(t, done)
		fleettest.Must(t, globalEast.reaches("member-3"))
	})
	// The fake cuts a call that is under way when its region leaves the Global pool.
	isExcused := len(lost) == 1 && strings.HasPrefix(lost[0].Error(), fmt.Sprint(globalEast)) && cutCall.MatchString(lost[0].Error())
	if len(lost) > 0 && !isExcused {
		t.Errorf("across VNets, these calls were lost: %v", lost)
	}

	refusal := fakeazure.Fault{Kind: fakeazure.Forbidden, Method: fakeazure.Writes, Path: a.namespace, Count: fakeazure.Forever}
	fleettest.Must(t, fleet.Azure.Inject(ctx, refusal))
	t.Cleanup(func() { fleettest.Must(t, fleet.Azure.ClearFaults(context.Background())) })
	t.Log(eventually(t, "drain member-1 --context hub --timeout 3s", timedOut,
		"member-2: MultiClusterService "+a.key().String(), "backendAddressPools"))
}
