// Package trafficmanager_test runs Traffic Manager on a local fleet. The tests that disturb the whole fleet run first, one at a time.
package trafficmanager_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

const (
	labelKey = "service.beta.kubernetes.io/azure-dns-label-name"
	resync   = time.Second
)

var (
	fleet      *localfleet.Fleet
	west, east = "member-1", "member-2"
)

func TestMain(m *testing.M) {
	const noElection = "--leader-elect=false" // A killed process keeps its lease for 15 s.
	fleettest.Main(m, localfleet.Options{
		Members: 2, TrafficManager: true, Heartbeat: time.Second, AuditWrites: true,
		Flags: map[localfleet.Program][]string{
			// On a loaded machine a member would go stale by chance.
			localfleet.HubNet: {noElection, "--member-timeout=off"}, localfleet.MemberNet: {noElection}, localfleet.MCS: {noElection},
			localfleet.TrafficManager: {noElection, "--azure-resync-period=" + resync.String()},
		},
	}, &fleet)
}

func restart(t *testing.T, process *localfleet.Process, flags ...string) {
	process.Stop()
	process.SetExtraFlags(flags...)
	fleettest.Must(t, process.Start(t.Context()))
	fleettest.Must(t, process.WaitReady(t.Context()))
}

func member(name string) *localfleet.Member {
	return fleet.Members[slices.IndexFunc(fleet.Members, func(m *localfleet.Member) bool { return m.Name == name })]
}

// site is the service "web" in a namespace of its own, with the profile "shop" and the backend "web".
type site struct {
	*testing.T
	namespace string
	profile   *netv1beta1.TrafficManagerProfile
	backend   *netv1beta1.TrafficManagerBackend
	ips       map[string]localfleet.PublicIP
}

// newSite creates only the namespace.
func newSite(t *testing.T) *site {
	s := &site{T: t, namespace: fleettest.Namespace(t, fleet.Hub, member(west), member(east)), ips: map[string]localfleet.PublicIP{}}
	s.describe()
	return s
}

// describe resets the two objects to their manifests.
func (s *site) describe() {
	s.profile = &netv1beta1.TrafficManagerProfile{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "shop"}}
	s.profile.Spec.ResourceGroup = fakeazure.LoadBalancerGroup
	s.backend = s.newBackend("web", 500)
}

func (s *site) newBackend(service string, weight int64) *netv1beta1.TrafficManagerBackend {
	b := &netv1beta1.TrafficManagerBackend{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: service}}
	b.Spec.Profile.Name, b.Spec.Backend.Name, b.Spec.Weight = "shop", service, &weight
	return b
}

// servingSite has exports of weight 100 and 200 under a backend of weight 500.
func servingSite(t *testing.T) *site {
	s := newSite(t)
	s.export(west, "100")
	s.export(east, "200")
	s.create()
	s.awaitSettled(weights{west: 167, east: 334})
	return s
}

func (s *site) create() {
	s.Helper()
	s.must(fleet.Hub.Create(s.Context(), s.profile))
	s.must(fleet.Hub.Create(s.Context(), s.backend))
}

func (s *site) must(err error) {
	s.Helper()
	fleettest.Must(s, err)
}

func (s *site) service(cluster string) *corev1.Service {
	service := localfleet.Service(s.namespace, "web")
	service.Spec.Type, service.Annotations = corev1.ServiceTypeLoadBalancer, map[string]string{labelKey: s.namespace + "-" + cluster}
	return service
}

func (s *site) export(cluster, weight string) { s.exportService(cluster, weight, s.service(cluster)) }

func (s *site) exportService(cluster, weight string, service *corev1.Service) {
	s.Helper()
	m, export := member(cluster), localfleet.ServiceExport(s.namespace, service.Name)
	export.Annotations = map[string]string{netv1alpha1.AnnotationWeight: weight}
	fleettest.Ensure(s, m, service, localfleet.EndpointSlice(service, m.NewPodIP()), export)
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		ip, err := m.ProvideLoadBalancer(s.Context(), service)
		s.must(err)
		s.ips[cluster] = ip
	}
}

func patch(t *testing.T, cluster client.Writer, object client.Object, format string, args ...any) {
	t.Helper()
	fleettest.Must(t, cluster.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (s *site) setWeight(cluster, weight string) {
	patch(s.T, member(cluster), localfleet.ServiceExport(s.namespace, "web"),
		`{"metadata": {"annotations": {%q: %q}}}`, netv1alpha1.AnnotationWeight, weight)
}

// annotateMember sets an annotation of a hub namespace, or removes it if the value is empty.
func annotateMember(t *testing.T, cluster, key, value string) {
	encoded := fmt.Sprintf("%q", value)
	if value == "" {
		encoded = "null"
	}
	patch(t, fleet.Hub, localfleet.Namespace(member(cluster).HubNamespace), `{"metadata": {"annotations": {%q: %s}}}`, key, encoded)
}

// azureProfile is as much of ARM's JSON as the tests look at.
type azureProfile struct {
	ID         string
	Tags       map[string]string
	Properties struct {
		ProfileStatus, TrafficViewEnrollmentStatus string
		DNSConfig                                  struct {
			FQDN string
			TTL  int
		}
		MonitorConfig struct {
			Protocol, Path                            string
			Port, IntervalInSeconds, TimeoutInSeconds int
			CustomHeaders                             []struct{ Name, Value string }
			ExpectedStatusCodeRanges                  []struct{ Min, Max int }
		}
		Endpoints []struct {
			ID, Name   string
			Properties struct {
				EndpointStatus, TargetResourceID string
				Weight                           int
				CustomHeaders                    []struct{ Name, Value string }
			}
		}
	}
}

func (s *site) dnsName() string { return s.namespace + "-shop.trafficmanager.net" }

func profileID(name string) string {
	return fakeazure.ResourceID(fakeazure.Subscription, fakeazure.LoadBalancerGroup, "trafficManagerProfiles", name)
}

// inAzure returns the profile that has the site's DNS name, or one without an ID.
func (s *site) inAzure() azureProfile {
	s.Helper()
	for token := ""; ; {
		var page struct {
			Value    []azureProfile
			NextLink string
		}
		s.must(fleet.Azure.Get(s.Context(), profileID("")+"?$skiptoken="+token, &page))
		for _, p := range page.Value {
			if p.Properties.DNSConfig.FQDN == s.dnsName() {
				return p
			}
		}
		if page.NextLink == "" {
			return azureProfile{}
		}
		_, token, _ = strings.Cut(page.NextLink, "skiptoken=")
	}
}

// weights are by the last part of an endpoint's name. A disabled endpoint's is negative.
type weights map[string]int

func (s *site) has(want weights) error {
	got := weights{}
	for _, e := range s.inAzure().Properties.Endpoints {
		cluster := e.Name[strings.LastIndexByte(e.Name, '#')+1:]
		if got[cluster] = e.Properties.Weight; e.Properties.EndpointStatus != "Enabled" {
			got[cluster] *= -1
		}
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the endpoints are %v, want %v; the backend says %+v", got, want, s.read().Status)
	}
	return nil
}

func (s *site) await(want weights) {
	s.Helper()
	fleettest.Eventually(s, func() error { return s.has(want) })
}

// awaitSettled also waits until the backend is accepted, and has seen its probes pass.
func (s *site) awaitSettled(want weights) {
	s.Helper()
	s.await(want)
	s.awaitCondition(s.backend, "Accepted=True Accepted")
	fleettest.Eventually(s, func() error {
		for _, e := range s.read().Status.Endpoints {
			if e.MonitorStatus != "Online" || e.Weight != int64(max(want[e.From.Cluster], -want[e.From.Cluster])) {
				return fmt.Errorf("the backend has the endpoint %+v", e)
			}
		}
		return nil
	})
}

// read returns the backend as it is now, or an empty one.
func (s *site) read() *netv1beta1.TrafficManagerBackend {
	b := &netv1beta1.TrafficManagerBackend{}
	s.must(client.IgnoreNotFound(fleet.Hub.Get(s.Context(), client.ObjectKeyFromObject(s.backend), b)))
	return b
}

// awaitCondition waits for such as "Accepted=False Invalid", about the object's current spec and with some phrases.
func (s *site) awaitCondition(object client.Object, want string, phrases ...string) {
	s.Helper()
	fleettest.Eventually(s, func() error {
		if err := fleet.Hub.Get(s.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		var all []metav1.Condition
		switch typed := object.(type) {
		case *netv1beta1.TrafficManagerProfile:
			all = typed.Status.Conditions
		case *netv1beta1.TrafficManagerBackend:
			all = typed.Status.Conditions
		}
		kind, _, _ := strings.Cut(want, "=")
		c := meta.FindStatusCondition(all, kind)
		if c == nil || fmt.Sprintf("%s=%s %s", kind, c.Status, c.Reason) != want || c.ObservedGeneration != object.GetGeneration() ||
			slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(c.Message, phrase) }) {
			return fmt.Errorf("%s has the conditions %+v, want %s with %q", object.GetName(), all, want, phrases)
		}
		return nil
	})
}

func (s *site) awaitGone(objects ...client.Object) {
	s.Helper()
	for _, object := range objects {
		fleettest.Eventually(s, func() error {
			if err := fleet.Hub.Get(s.Context(), client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
				return errors.Join(fmt.Errorf("%s is still held by %v", object.GetName(), object.GetFinalizers()), err)
			}
			return nil
		})
	}
}

// calls returns a function that lists the calls to the site's profile from now on, as "METHOD last-part-of-the-name".
func (s *site) calls() func() (reads int, writes []string) {
	id := strings.ToLower(s.inAzure().ID)
	before, err := fleet.Azure.Requests(s.Context())
	s.must(err)
	return func() (reads int, writes []string) {
		all, err := fleet.Azure.Requests(s.Context())
		s.must(err)
		for _, request := range all[len(before):] {
			switch rest, ours := strings.CutPrefix(strings.ToLower(request.Path), id); {
			case ours && request.IsWrite():
				writes = append(writes, strings.TrimSpace(request.Method+" "+rest[strings.LastIndexByte(rest, '#')+1:]))
			case ours:
				reads++
			}
		}
		return reads, writes
	}
}

// writesOf returns, sorted, the writes that an action causes, until the controller has read the profile three more times.
func (s *site) writesOf(action func()) []string {
	s.Helper()
	since := s.calls()
	action()
	readsBefore, _ := since()
	fleettest.Eventually(s, func() error {
		if reads, _ := since(); reads < readsBefore+3 {
			return fmt.Errorf("the controller has read the profile %d times", reads-readsBefore)
		}
		return nil
	})
	_, writes := since()
	slices.Sort(writes)
	return writes
}

func (s *site) wantWrites(action func(), want ...string) {
	s.Helper()
	if got := s.writesOf(action); !slices.Equal(got, want) {
		s.Errorf("Azure got the writes %q, want %q", got, want)
	}
}

// shares counts the answers of 3,000 lookups by cluster.
func (s *site) shares() map[string]int {
	s.Helper()
	answers, err := fleet.Azure.Lookup(s.Context(), s.dnsName(), 3000)
	s.must(err)
	counts := map[string]int{}
	for _, answer := range answers {
		for cluster, ip := range s.ips {
			if ip.Address == answer.Address {
				counts[cluster]++
			}
		}
	}
	return counts
}
