package migration_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/rules/implicitimport"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// The plugin's exit codes.
const (
	done    = 0
	refused = 1
	stopped = 3
)

const (
	wholeFleet = " --hub-context hub --member-contexts west,east"
	members    = " --member-contexts west,east"
)

var webPods = []string{"10.1.0.4", "10.1.16.4"}

// journey is one fleet's way through the whole page. Each stage starts from where the last one ended.
type journey struct {
	*world
	// webAddress is the public address that is kept throughout.
	webAddress string
	// saved is the state at the last backup, and users the objects that must survive on the same hub.
	saved state
	users map[string]types.UID
}

func TestThePage(t *testing.T) {
	j := &journey{world: newWorld(t)}
	j.webAddress, j.users = j.west.address(t, "web"), j.usersObjects(t)
	for _, stage := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the check names what would change, and stops the move until the user has decided", j.check},
		{"a step that is out of order or aimed wrongly changes nothing", j.mistakes},
		{"release takes only Azure's marks, and the old load balancers go on", j.release},
		{"on the same hub the services work again, and one keeps its address", j.moveOnTheSameHub},
		{"Traffic Manager is taken over in place", j.adoptTrafficManager},
		{"the add-on manager no longer deletes the CRDs", j.addOnManager},
		{"the way back restores the saved state, and keeps what is newer", j.goBack},
		{"a managed fleet moves onto an empty hub", j.moveOntoANewHub},
		{"the members go back to the managed fleet", j.goBackToManaged},
	} {
		if !t.Run(stage.name, stage.run) {
			return
		}
	}
	if len(j.notRun) > 0 {
		t.Errorf("the page has blocks that no stage runs: %v", slices.Sorted(maps.Keys(j.notRun)))
	}
}

func (j *journey) check(t *testing.T) {
	before := j.state(t)
	j.try(t, "check").must(t, stopped,
		"STOP Dormant east: MultiClusterService shop/web it has no address now, and would get a public one",
		"Note TrafficManager hub: TrafficManagerProfile shop/shop", "Note TrafficManager hub: TrafficManagerBackend shop/web",
		"Note AddOnLabel west: CRDs multiclusterservices, serviceexports, serviceimports")
	j.try(t, "save-and-release").must(t, refused, "nothing was changed", "STOP Dormant east")
	before.mustEqual(t, j.state(t))

	private := client.RawPatch(types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"`+netv1alpha1.AnnotationInternalLoadBalancer+`": "true"}}}`))
	fleettest.Must(t, j.east.Patch(t.Context(), localfleet.MultiClusterService("shop", "web"), private))
	j.frozen(t, "check").must(t, done, "Note Dormant east", "Note NoController hub", "Nothing stops the move")
	j.run(t, "keep-address")
}

func (j *journey) mistakes(t *testing.T) {
	before := j.state(t)
	const release = "release --backup early.json"
	j.migrate(t, "save --backup early.json"+wholeFleet).must(t, done)
	j.migrate(t, "save --backup early.json"+members).must(t, refused, "early.json exists")
	j.migrate(t, release+wholeFleet).must(t, refused, "hub-net-controller-manager still runs")
	j.run(t, "stop")
	j.migrate(t, release+" --hub-context west --member-contexts hub,east").must(t, refused, "west is not the hub")
	j.migrate(t, release+" --hub-context hub --member-contexts west").must(t, refused, "also has the cluster east")
	j.migrate(t, release+members).must(t, refused, "also has the cluster hub")
	j.migrate(t, "save --backup part.json --hub-context hub --member-contexts west").must(t, done)
	j.migrate(t, release+" --backup part.json --hub-context hub --member-contexts west").must(t, refused, "has 2 members (east, west)")
	j.migrate(t, release+" --member-contexts new-hub").must(t, refused, "the backup does not have this cluster")
	j.try(t, "cleanup").must(t, refused, "fleetnet is not installed")
	before.mustEqual(t, j.state(t))
}

func (j *journey) release(t *testing.T) {
	j.saved = j.state(t)
	j.try(t, "save-and-release").must(t, done, "hub: deleted 14 records")
	released := j.state(t)
	for key, object := range released {
		metadata, _ := object["metadata"].(map[string]any)
		if strings.Contains(fmt.Sprint(metadata["finalizers"], metadata["ownerReferences"]), group) {
			t.Errorf("%s is still held by Azure's controllers: %v", key, metadata)
		}
	}
	equal(t, "another controller's finalizer", j.west.mcs(t, "api").Finalizers, []string{"example.com/inventory"})
	equal(t, "the address that a MultiClusterService claims", j.west.address(t, "web"), "")
	equal(t, "the old load balancer's address", j.west.derivedAddress(t, "web"), j.webAddress)
	const profile = "hub TrafficManagerProfile shop/shop"
	equal(t, "the profile's status", released[profile]["status"], j.saved[profile]["status"])

	j.migrate(t, "release --backup fleet.json"+wholeFleet).must(t, done)
	released.mustEqual(t, j.state(t))
	j.migrate(t, "save --backup late.json"+wholeFleet).must(t, refused, "has been released")
}

func (j *journey) moveOnTheSameHub(t *testing.T) {
	j.run(t, "install")
	j.west.awaitImport(t, "web", webPods...)
	j.migrate(t, "release --backup fleet.json"+wholeFleet).must(t, refused, "past this step")
	// The old load balancer holds the IP, so the new one cannot be ready.
	j.migrate(t, "cleanup"+members).must(t, stopped, "kept Service fleet-system/shop-web ("+j.webAddress+")")
	equal(t, "the old load balancers' endpoints", j.west.endpoints(t, systemNamespace, nil), append(slices.Clone(webPods), "10.1.16.5"))
	equal(t, "the address that the new load balancer claims", j.west.address(t, "web"), "")

	j.run(t, "hand-over-address", "addresses")
	equal(t, "the address", j.west.address(t, "web"), j.webAddress)
	awaitAnswers(t, j.webAddress, webPods...)
	j.west.awaitImport(t, "api", "10.1.16.5")
	j.east.awaitImport(t, "web", webPods...)
	if address := netip.MustParseAddr(j.east.address(t, "web")); !address.IsPrivate() {
		t.Errorf("the dormant MultiClusterService woke with the public address %s", address)
	}

	j.try(t, "cleanup").must(t, done, "deleted Service fleet-system/shop-api")
	equal(t, "the old load balancers' endpoints", j.west.endpoints(t, systemNamespace, nil), nil)
	equal(t, "the users' objects", j.usersObjects(t), j.users)
	for _, serviceImport := range list(t, j.west.Cluster, "ServiceImport") {
		equal(t, "whether mcs may delete the import "+serviceImport.GetName(),
			implicitimport.Is(&serviceImport), serviceImport.GetName() == "web")
	}
}

func (j *journey) addOnManager(t *testing.T) {
	fleettest.Must(t, pruneAddOnCRDs(t.Context(), j.west.Cluster))
	equal(t, "the users' objects", j.usersObjects(t), j.users)
}

func (j *journey) goBack(t *testing.T) {
	// The newer export is stored in a version that east's old CRD lacks.
	service, newer := localfleet.Service("shop", "newer"), localfleet.MultiClusterService("shop", "newer")
	fleettest.Ensure(t, j.east, service, localfleet.EndpointSlice(service, "10.1.16.6"), localfleet.ServiceExport("shop", "newer"))
	second := localfleet.MultiClusterService("shop", "second")
	second.Spec.ServiceImport.Name = "api"
	fleettest.Ensure(t, j.west, newer, second)
	j.try(t, "withdraw").must(t, refused, "api, second share the import shop/api")
	fleettest.Delete(t, j.west, second)
	fleettest.Eventually(t, func() error {
		if j.west.address(t, "newer") == "" || len(list(t, j.west.Cluster, "MultiClusterService")) != 3 {
			return errors.New("the newer MultiClusterService has no address, or the second has not gone")
		}
		return nil
	})
	users := j.usersObjects(t)

	j.migrate(t, "withdraw --yes --backup part.json"+members).must(t, refused, "the backup does not have this cluster")
	j.migrate(t, "restore --backup fleet.json"+wholeFleet).must(t, refused, "still runs; uninstall its chart")
	j.migrate(t, "withdraw --backup fleet.json"+members).must(t, done, "--yes would delete the load balancer of MultiClusterService shop/web")
	equal(t, "the mode without --yes", j.west.mcs(t, "web").Annotations[netv1alpha1.AnnotationLoadBalancerMode], "")
	if len(fleetnetsResources(t)) == 0 {
		t.Fatal("there is nothing in Azure to withdraw")
	}
	j.run(t, "withdraw", "uninstall-and-restore", "start")
	labelForAddOn(t, j.hub, j.west.Cluster)
	equal(t, "fleetnet's resources in Azure", fleetnetsResources(t), nil)
	equal(t, "the users' objects", j.usersObjects(t), users)
	equal(t, "the address", j.west.derivedAddress(t, "web"), j.webAddress)
	j.west.derivedAddress(t, "api")

	// Nothing runs that would remove a finalizer.
	fleettest.Delete(t, j.west, newer)
	fleettest.Delete(t, j.east, localfleet.ServiceExport("shop", "newer"))
	j.saved.mustEqual(t, j.state(t))
	j.onlyAzureIsLeft(t)
	hubNet := client.ObjectKey{Namespace: systemNamespace, Name: "fleetnet-hub-net"}
	if err := j.hub.Get(t.Context(), hubNet, &appsv1.Deployment{}); !apierrors.IsNotFound(err) {
		t.Errorf("the hub's Deployment: %v", err)
	}
}

// onlyAzureIsLeft checks that Azure's agents run in the members, and that nothing of fleetnet's imports is there.
func (j *journey) onlyAzureIsLeft(t *testing.T) {
	t.Helper()
	for _, m := range []*member{j.west, j.east} {
		var deployments appsv1.DeploymentList
		fleettest.Must(t, m.List(t.Context(), &deployments))
		replicas := map[string]int32{}
		for _, deployment := range deployments.Items {
			replicas[deployment.Name] = *deployment.Spec.Replicas
		}
		equal(t, "the Deployments of "+m.Name, replicas, map[string]int32{azureAgents[0]: 1, azureAgents[1]: 1})
		equal(t, "the imported endpoints in "+m.Name, m.endpoints(t, "shop", client.MatchingLabels{netv1alpha1.LabelImport: "web"}), nil)
		fleettest.Eventually(t, func() error {
			var derived corev1.ServiceList
			if err := m.List(t.Context(), &derived, client.HasLabels{netv1alpha1.LabelImport}); err != nil || len(derived.Items) == 0 {
				return err
			}
			return fmt.Errorf("%s still has the derived Service %s", m.Name, derived.Items[0].Name)
		})
	}
}

func (j *journey) moveOntoANewHub(t *testing.T) {
	// The user has replaced the Traffic Manager objects with a profile of their own. The address is still kept.
	fleettest.Must(t, errors.Join(
		forceDelete(t.Context(), j.hub, "TrafficManagerBackend"),
		forceDelete(t.Context(), j.hub, "TrafficManagerProfile"),
	))
	managedHub, users := readState(t, j.hub), slices.Sorted(maps.Keys(j.usersObjects(t)))
	j.saved = readState(t, j.west.Cluster, j.east.Cluster)
	j.run(t, "check", "save-members")
	j.try(t, "release-members").must(t, refused, "wait until Azure has removed it")
	j.run(t, "leave-azure")
	for key := range readState(t, j.west.Cluster, j.east.Cluster) {
		if !strings.HasPrefix(key, "east CRD") {
			t.Fatalf("leaving should spare only the CRDs that were applied by hand, but left %s", key)
		}
	}

	j.run(t, "release-members", "join", "addresses", "cleanup")
	equal(t, "the users' objects", slices.Sorted(maps.Keys(j.usersObjects(t))), users)
	equal(t, "the address", j.west.address(t, "web"), j.webAddress)
	equal(t, "the user's label", j.west.mcs(t, "web").Labels["team"], "shop")
	equal(t, "the finalizers in node mode", j.west.mcs(t, "web").Finalizers, nil)
	j.west.awaitImport(t, "web", webPods...)
	j.west.awaitImport(t, "api", "10.1.16.5")
	j.east.awaitImport(t, "web", webPods...)
	// The new hub may be one of the members, so it is not refused for being a hub.
	j.migrate(t, "cleanup --member-contexts new-hub").must(t, done, "Nothing to do")
	managedHub.mustEqual(t, readState(t, j.hub))
}

func (j *journey) goBackToManaged(t *testing.T) {
	users := j.usersObjects(t)
	j.run(t, "leave-and-restore")
	fleettest.Must(t, pruneAddOnCRDs(t.Context(), j.west.Cluster))
	j.run(t, "join-azure")
	labelForAddOn(t, j.west.Cluster)
	equal(t, "the users' objects", j.usersObjects(t), users)
	j.onlyAzureIsLeft(t)

	// The MultiClusterServices are new ones: they have other UIDs, and only Azure's finalizer has been put back.
	for _, m := range []*member{j.west, j.east} {
		for _, serviceImport := range list(t, m.Cluster, "ServiceImport") {
			if !metav1.IsControlledBy(&serviceImport, m.mcs(t, serviceImport.GetName())) {
				t.Errorf("the import %s in %s has the owners %v", serviceImport.GetName(), m.Name, serviceImport.GetOwnerReferences())
			}
		}
	}
	now := readState(t, j.west.Cluster, j.east.Cluster)
	for _, s := range []state{j.saved, now} {
		for _, object := range s {
			unstructured.RemoveNestedField(object, "metadata", "ownerReferences")
		}
		unstructured.RemoveNestedField(s["west MultiClusterService shop/api"], "metadata", "finalizers")
	}
	j.saved.mustEqual(t, now)
}
