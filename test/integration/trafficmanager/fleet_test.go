package trafficmanager_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/cli"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// awaitEndpoint waits until the backend's status shows a cluster's endpoint so.
func (s *site) awaitEndpoint(cluster string, disabled bool, reason netv1beta1.EndpointReason) {
	s.Helper()
	fleettest.Eventually(s, func() error {
		endpoints := s.read().Status.Endpoints
		for _, e := range endpoints {
			if e.From.Cluster == cluster && e.Disabled == disabled && e.Reason == reason {
				return nil
			}
		}
		return fmt.Errorf("the backend has the endpoints %+v", endpoints)
	})
}

func TestWhatConcernsTheWholeFleet(t *testing.T) {
	s := servingSite(t)
	for _, stage := range []struct {
		name string
		run  func(*site)
	}{
		{"a restart writes nothing", (*site).restarts},
		{"the alerts' metrics are served", (*site).metrics},
		{"a drained member gives way while another can serve", (*site).drain},
		{"drain says so if no controller runs", (*site).drainWithoutController},
		{"a stale member gives way", (*site).goStale},
		{"an administrator limits a member's resource groups", (*site).limitGroups},
		{"a 403 names the action, and blocks only the deletion of what made something", (*site).loseRights},
		{"an emptied hub removes no endpoint until the members have published", (*site).emptyTheHub},
		{"a member that leaves loses its endpoint", (*site).leave},
		{"a hub that the fleet has moved away from keeps the endpoints", (*site).moveAway},
	} {
		if !t.Run(stage.name, func(t *testing.T) { s.T = t; stage.run(s) }) {
			return
		}
	}
}

func (s *site) restarts() {
	mark := fleet.MarkWrites()
	s.wantWrites(func() {
		for _, process := range []*localfleet.Process{member(west).MCS, member(west).Net, fleet.TrafficManager} {
			restart(s.T, process)
		}
	})
	writes, err := fleet.WritesSince(mark)
	s.must(err)
	writes = writes.WithoutUpkeep().Where(func(w localfleet.Write) bool { return w.Resource != "internalmemberclusters" })
	if len(writes) > 0 {
		s.Errorf("the programs wrote:\n%s", writes)
	}
}

func (s *site) metrics() {
	response, err := http.Get(fleet.TrafficManager.MetricsURL)
	s.must(err)
	defer response.Body.Close()
	served, err := io.ReadAll(response.Body)
	s.must(err)
	root, err := localfleet.Root()
	s.must(err)
	alerts, err := os.ReadFile(filepath.Join(root, "charts", "fleetnet-hub", "monitoring", "traffic-manager-alerts.yaml"))
	s.must(err)
	for _, want := range append(regexp.MustCompile(`fleetnet_\w+\{\w+=`).FindAllString(string(alerts), -1),
		`profiles{status="True"} 1`, `backends{status="True"} 1`, `backends{status="False"} 0`, `endpoints{state="serving"} 2`,
		`endpoints{state="failing"} 0`, `fleetnet_azure_requests_total{operation="write",result="success"} 0`) {
		if !strings.Contains(string(served), want) {
			s.Errorf("no series has %s", want)
		}
	}
}

func (s *site) drain() {
	annotateMember(s.T, east, netv1alpha1.AnnotationDrain, "true")
	s.await(weights{west: 500, east: -334})
	s.awaitEndpoint(east, true, netv1beta1.EndpointMemberDrained)
	if shares := s.shares(); shares[west] != 3000 {
		s.Errorf("3,000 lookups split %v", shares)
	}

	isLastResort := func() {
		s.Helper()
		s.await(weights{west: 167, east: 334})
		s.awaitEndpoint(east, false, netv1beta1.EndpointMemberDrained)
	}
	fleettest.Ensure(s, member(west), localfleet.EndpointSlice(s.service(west)))
	isLastResort()
	s.awaitCondition(s.backend, "Degraded=True NoOtherEndpoint", "member-2 stays enabled")
	fleettest.Ensure(s, member(west), localfleet.EndpointSlice(s.service(west), member(west).NewPodIP()))
	s.await(weights{west: 500, east: -334})

	s.must(s.ips[west].Pod.Stop(s.Context()))
	isLastResort()
	s.export(west, "100")
	s.await(weights{west: 500, east: -334})

	annotateMember(s.T, west, netv1alpha1.AnnotationDrain, "true")
	isLastResort()
	annotateMember(s.T, west, netv1alpha1.AnnotationDrain, "")
	annotateMember(s.T, east, netv1alpha1.AnnotationDrain, "")
	s.awaitEndpoint(east, false, "")
	s.awaitSettled(weights{west: 167, east: 334})
}

func (s *site) drainWithoutController() {
	fleet.TrafficManager.Stop()
	fleettest.Eventually(s, func() error {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		line := []string{"kubectl-fleetnet", "drain", east, "--context=hub", "--timeout=1s", "--kubeconfig", fleet.Kubeconfig}
		cli.Run(s.Context(), line, streams)
		if !strings.Contains(out.String(), s.namespace+"/web: no traffic-manager controller runs") {
			return fmt.Errorf("drain printed:\n%s%s", errOut, out)
		}
		return nil
	})
	annotateMember(s.T, east, netv1alpha1.AnnotationDrain, "")
	restart(s.T, fleet.TrafficManager)
	s.awaitSettled(weights{west: 167, east: 334})
}

func (s *site) goStale() {
	restart(s.T, fleet.HubNet, "--member-timeout=3s")
	member(west).Link.Cut()
	s.await(weights{west: -167, east: 500})
	s.awaitEndpoint(west, true, netv1beta1.EndpointMemberStale)
	s.wantWrites(func() { restart(s.T, fleet.TrafficManager) })
	member(west).Link.Restore()
	s.await(weights{west: 167, east: 334})
	restart(s.T, fleet.HubNet)
	s.awaitSettled(weights{west: 167, east: 334})
}

func (s *site) limitGroups() {
	const key = netv1alpha1.AnnotationPublicIPGroups
	annotateMember(s.T, west, key, "elsewhere, /subscriptions/another/resourceGroups/member-1")
	s.await(weights{east: 500})
	s.awaitCondition(s.backend, "Accepted=False Invalid", "member-1: the hub allows it no public IP in", "/resourceGroups/member-1")
	annotateMember(s.T, west, key, " MEMBER-1,\nelsewhere")
	s.awaitSettled(weights{west: 167, east: 334})
	s.wantWrites(func() {
		annotateMember(s.T, west, key, "member-1; elsewhere")
		s.awaitCondition(s.backend, "Accepted=False Invalid", "list the names or IDs of resource groups")
	})
	annotateMember(s.T, west, key, "")
}

func (s *site) loseRights() {
	allow := func(actions string) {
		role := fakeazure.RoleAssignment{Definition: fmt.Appendf(nil, `{"Actions": [%s]}`, actions), Scope: "/"}
		s.must(fleet.Azure.SetRoles(s.Context(), fleet.TrafficManagerClientID, role))
	}
	defer func() {
		root, err := localfleet.Root()
		s.must(err)
		role, err := os.ReadFile(filepath.Join(root, "docs", "azure-role-traffic-manager.json"))
		s.must(err)
		s.must(fleet.Azure.SetRoles(s.Context(), fleet.TrafficManagerClientID,
			fakeazure.RoleAssignment{Definition: role, Scope: fakeazure.GroupID(fakeazure.Subscription, fakeazure.LoadBalancerGroup)},
			fakeazure.RoleAssignment{Definition: role, Scope: member(west).Nodes().GroupID()},
			fakeazure.RoleAssignment{Definition: role, Scope: member(east).Nodes().GroupID()}))
	}()
	const lacks = "lacks the action Microsoft.Network/"
	unwritten, withoutEndpoints := newSite(s.T), newSite(s.T)
	s.must(fleet.Hub.Create(s.Context(), withoutEndpoints.profile))
	s.awaitCondition(withoutEndpoints.profile, "Programmed=True Programmed")

	allow(`"Microsoft.Network/trafficManagerProfiles/*"`)
	s.wantWrites(func() {
		s.awaitCondition(s.backend, "Accepted=False Invalid", "member-1: reading public IP", lacks+"publicIPAddresses/read")
	})

	allow(`"*/read"`)
	unwritten.create()
	s.awaitCondition(unwritten.profile, "Programmed=False Invalid", lacks+"trafficManagerProfiles/write on /subscriptions/")
	withoutEndpoints.export(west, "1")
	s.must(fleet.Hub.Create(s.Context(), withoutEndpoints.backend))
	s.awaitCondition(withoutEndpoints.backend, "Accepted=False Invalid", lacks+"trafficManagerProfiles/azureEndpoints/write")

	allow(`"Microsoft.Compute/*"`)
	made := withoutEndpoints.profile
	fleettest.Delete(s, fleet.Hub, unwritten.profile, unwritten.backend, withoutEndpoints.backend, made)
	s.awaitGone(unwritten.profile, unwritten.backend, withoutEndpoints.backend)
	s.must(fleet.Hub.Get(s.Context(), client.ObjectKeyFromObject(made), made))
	s.awaitCondition(made, "Programmed=False Invalid", lacks+"trafficManagerProfiles/read")
	allow(`"*"`)
	s.awaitGone(made)
	s.awaitSettled(weights{west: 167, east: 334})
}

func (s *site) emptyTheHub() {
	s.must(fleet.WipeHub(s.Context()))
	s.describe()
	fleettest.Ensure(s, fleet.Hub, localfleet.Namespace(s.namespace))
	s.wantWrites(func() {
		s.create()
		s.awaitEndpoint(east, false, netv1beta1.EndpointMemberUnknown)
		s.awaitCondition(s.backend, "Accepted=Unknown Pending", "member-2: this hub does not know the cluster")

		// The export goes while the member cannot say so.
		member(east).Link.Cut()
		fleettest.Delete(s, member(east), localfleet.ServiceExport(s.namespace, "web"))
		s.must(fleet.Join(s.Context(), fleet.Members...))
		s.awaitEndpoint(west, false, "")
		s.awaitCondition(s.backend, "Accepted=Unknown Pending", "member-2: it has yet to publish", "keep their weights")
	}, "PATCH")
	member(east).Link.Restore()
	s.await(weights{west: 500})
	s.export(east, "200")
	s.awaitSettled(weights{west: 167, east: 334})
}

func (s *site) leave() {
	annotateMember(s.T, east, netv1alpha1.AnnotationLeaving, "true")
	s.awaitSettled(weights{west: 500})
	annotateMember(s.T, east, netv1alpha1.AnnotationLeaving, "")
	s.awaitSettled(weights{west: 167, east: 334})
}

// moveAway does what membership does on the old hub after clusterctl move. The members come back, for the other tests.
func (s *site) moveAway() {
	drop := func(m *localfleet.Member) {
		fleettest.Delete(s, fleet.Hub, localfleet.Namespace(m.HubNamespace))
		s.must(fleet.Hub.FinalizeNamespace(s.Context(), m.HubNamespace))
	}
	s.wantWrites(func() {
		for _, m := range fleet.Members {
			fleettest.Delete(s, fleet.Hub, &clusterv1beta1.InternalMemberCluster{
				ObjectMeta: metav1.ObjectMeta{Namespace: m.HubNamespace, Name: m.Name},
			})
		}
		// The controller sees these two kinds in no order, and in a move they are ten minutes apart.
		s.writesOf(func() {})
		for _, m := range fleet.Members {
			drop(m)
			s.awaitCondition(s.backend, "Accepted=Unknown Pending", m.Name+": it has gone from this hub without leaving")
		}
	})
	s.must(fleet.Join(s.Context(), member(west)))
	s.awaitSettled(weights{west: 500})
	s.must(fleet.Join(s.Context(), member(east)))
	s.awaitSettled(weights{west: 167, east: 334})
}
