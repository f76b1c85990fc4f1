package trafficmanager_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestTheExample(t *testing.T) {
	t.Parallel()
	root, err := localfleet.Root()
	fleettest.Must(t, err)
	s := newSite(t)
	for file, cluster := range map[string]*localfleet.Cluster{"hub.yaml": fleet.Hub, "member.yaml": member(west).Cluster} {
		manifest, err := os.ReadFile(filepath.Join(root, "examples", "traffic-manager", file))
		s.must(err)
		s.must(cluster.EnsureYAML(t.Context(), []byte(strings.ReplaceAll(string(manifest), ": demo\n", ": "+s.namespace+"\n"))))
	}
	service := localfleet.Service(s.namespace, "hello-public")
	s.must(member(west).Get(t.Context(), client.ObjectKeyFromObject(service), service))
	ip, err := member(west).ProvideLoadBalancer(t.Context(), service)
	s.must(err)
	s.awaitCondition(s.newBackend("hello", 0), "Accepted=True Accepted")
	answers, err := fleet.Azure.Lookup(t.Context(), s.namespace+"-hello.trafficmanager.net", 1)
	if err != nil || answers[0].Address != ip.Address {
		t.Errorf("the name resolves to %v (%v), want %s", answers, err, ip.Address)
	}
}
