package loadbalancer

import (
	"fmt"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/cloud/provider"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
)

// poolDriver reports on its pools apart from what its calls return.
type poolDriver struct {
	*fakeDriver

	pools cloud.PoolStatus
}

func (d *poolDriver) UpdateBackends(cloud.Service) error          { return d.call("update") }
func (d *poolDriver) Pools(types.NamespacedName) cloud.PoolStatus { return d.pools }

func westSlice(role v1alpha1.Traffic) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: web.Namespace, Name: "of-west", Labels: map[string]string{
			discoveryv1.LabelManagedBy: v1alpha1.EndpointSliceManager, v1alpha1.LabelImport: web.Name,
			v1alpha1.LabelSourceCluster: "west", v1alpha1.LabelTraffic: string(role),
		}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}},
	}
}

// findings reconciles once, and returns what a probe for the drain of west then finds.
func (r *rig) findings() (waiting, kept string) {
	r.t.Helper()
	lastBefore := r.syncs.begun.Load()
	if err := r.Reconcile(r.t.Context(), web); err != nil {
		r.t.Fatal(err)
	}
	w, k := r.drainFindings(draincheck.Check{Member: "west", Draining: true}, r.leadingTo("west"), lastBefore)
	return fmt.Sprint(w), fmt.Sprint(k)
}

func TestADrainWaitsForThePoolsAndNotForAUsersProblem(t *testing.T) {
	mistyped, headless := newMCS(), derivedService()
	mistyped.Annotations, headless.Spec.ClusterIP = map[string]string{v1alpha1.AnnotationInternalLoadBalancer: "maybe"}, "None"
	slice := westSlice(v1alpha1.TrafficDrained)
	for name, r := range map[string]*rig{
		"a bad annotation":   newRig(t, mistyped, derivedService(), slice),
		"a headless service": newRig(t, newMCS(), headless, slice),
		"a held import":      newRig(t, newMCS(), slice),
	} {
		driver := &poolDriver{fakeDriver: &r.driver, pools: cloud.PoolStatus{Err: cloud.ErrPending}}
		r.provider = provider.New(driver, r.slicesOf, r.public)
		if waiting, _ := r.findings(); !strings.Contains(waiting, causePending) {
			t.Errorf("with %s and pools that are behind, it waits for %s", name, waiting)
		}
		driver.pools = cloud.PoolStatus{Notices: []cloud.Problem{{Reason: v1alpha1.ReasonOnlyDrainedPods, Message: "still west"}}}
		if waiting, kept := r.findings(); waiting != "[]" || !strings.Contains(kept, "still west") {
			t.Errorf("with %s and pools that have moved, it waits for %s and keeps %s", name, waiting, kept)
		}
	}
}

func TestALoadBalancerWhosePoolsKeepADrainedMemberUpIsListed(t *testing.T) {
	for role, want := range map[v1alpha1.Traffic]bool{
		v1alpha1.TrafficDistant: true, v1alpha1.TrafficActive: true, v1alpha1.TrafficStandby: false, v1alpha1.TrafficDrained: false,
	} {
		r := newRig(t, newMCS(), derivedService(), westSlice(role))
		r.driver.status = served
		if _, kept := r.findings(); strings.Contains(kept, "MultiClusterService shop/web") != want {
			t.Errorf("with a slice that is %s, it keeps %s", role, kept)
		}
	}
}
