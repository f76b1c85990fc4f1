package migration_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// world is the page's clusters, at first under Azure's fleet-networking. On the same hub, west gets pod mode and east node mode.
type world struct {
	*page
	hub, newHub *localfleet.Cluster
	west, east  *member
}

func newWorld(t *testing.T) *world {
	ctx, w := t.Context(), &world{hub: fleet.Hub, west: &member{}, east: &member{}}
	fleet.HubNet.Stop()
	var starting errgroup.Group
	starting.Go(func() error {
		return errors.Join(
			deleteCRDs(ctx, w.hub, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Spec.Group == group }),
			installAzureCRDs(ctx, w.hub, crdInstaller, hubKinds), w.hub.EnsureYAML(ctx, []byte(memberClusterCRD)))
	})
	for name, cluster := range map[string]**localfleet.Cluster{"west": &w.west.Cluster, "east": &w.east.Cluster, "new-hub": &w.newHub} {
		starting.Go(func() (err error) {
			*cluster, err = fleet.AddCluster(ctx, name)
			return err
		})
	}
	fleettest.Must(t, starting.Wait())
	w.page = readPage(t, serveAz(t, map[string]*member{"west": w.west, "east": w.east}))

	for _, cluster := range fleet.Clusters() {
		fleettest.Eventually(t, func() error {
			return cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &corev1.Namespace{})
		})
		keepSyncing(t, "the kubelet of "+cluster.Name, (&kubelet{cluster: cluster, running: map[types.UID]*localfleet.Process{}}).sync)
	}
	fleettest.Must(t, installAzureCRDs(ctx, w.west.Cluster, crdInstaller, memberKinds))
	fleettest.Must(t, installAzureCRDs(ctx, w.east.Cluster, oldManifests, hubKinds))
	for _, m := range []*member{w.west, w.east} {
		m.provider = &cloudProvider{cluster: m.Cluster, group: "MC_" + m.Name, frontends: map[client.ObjectKey]string{}}
		fleettest.Must(t, fleet.Azure.Apply(ctx, fakeazure.Seed{Groups: []string{fakeazure.GroupID(fakeazure.Subscription, m.provider.group)}}))
		keepSyncing(t, "the cloud provider of "+m.Name, m.provider.sync)
		fleettest.Ensure(t, m, localfleet.Namespace(systemNamespace), localfleet.Namespace("shop"))
		fleettest.Must(t, errors.Join(admit(ctx, w.hub, m.Cluster), deployAzure(ctx, m.Cluster, azureAgents...)))
		writeAzureObjects(t, m.Cluster, "member")
		m.publishAddresses(t)
	}
	fleettest.Ensure(t, w.hub, localfleet.Namespace("shop"))
	fleettest.Must(t, deployAzure(ctx, w.hub, "hub-net-controller-manager"))
	writeAzureObjects(t, w.hub, "hub")
	w.writeAzureProfile(t)
	startPods(t)
	w.writeValues(t)
	return w
}

// startPods has each pod answer with its address.
func startPods(t *testing.T) {
	for _, export := range exports {
		pod := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, export.Pod) }))
		t.Cleanup(pod.Close)
		backend := fakeazure.Backend{Address: export.Pod + ":8080", Target: pod.Listener.Addr().String()}
		fleettest.Must(t, fleet.Azure.Register(t.Context(), backend))
	}
}

// writeValues writes the files that the page has the user write.
func (w *world) writeValues(t *testing.T) {
	config, err := fleet.Azure.WriteCloudConfig(t.Context(), t.TempDir(), fakeazure.CloudConfigOptions{VNet: "vnet-a", Subnet: "member-1"})
	fleettest.Must(t, err)
	azureJSON, err := os.ReadFile(config.Path)
	fleettest.Must(t, err)
	for _, cluster := range []*localfleet.Cluster{w.west.Cluster, w.hub} {
		fleettest.Ensure(t, cluster, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "cloud-config"}, Data: map[string][]byte{"azure.json": azureJSON},
		})
	}
	toHub := fmt.Sprintf("hub: {secretName: hub-kubeconfig-secret, server: %q, certificateAuthority: %s}\n",
		w.hub.Config.Host, base64.StdEncoding.EncodeToString(w.hub.Config.CAData))
	for name, values := range map[string]string{
		"hub.yaml":  "image: {registry: localhost/fleetnet}\ntrafficManager: {enabled: true, cloudConfigSecret: cloud-config}",
		"west.yaml": toHub + "memberName: west\ncloudConfigSecret: cloud-config",
		"east.yaml": toHub + "memberName: east",
	} {
		fleettest.Must(t, os.WriteFile(filepath.Join(w.dir, name), []byte(values), 0o600))
	}
}

// state holds CRDs and objects under keys such as "west MultiClusterService web", without what the API server assigns.
type state map[string]map[string]any

func readState(t *testing.T, clusters ...*localfleet.Cluster) state {
	t.Helper()
	s := state{}
	for _, cluster := range clusters {
		var crds apiextensionsv1.CustomResourceDefinitionList
		fleettest.Must(t, cluster.List(t.Context(), &crds))
		for _, crd := range crds.Items {
			if crd.Spec.Group != group {
				continue
			}
			crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
				return !v.Served
			})
			s[cluster.Name+" CRD "+crd.Name] = map[string]any{"labels": crd.Labels, "annotations": crd.Annotations, "spec": crd.Spec}
			for _, object := range list(t, cluster, crd.Spec.Names.Kind) {
				for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
					unstructured.RemoveNestedField(object.Object, "metadata", field)
				}
				object.SetFinalizers(slices.Sorted(slices.Values(object.GetFinalizers())))
				s[cluster.Name+" "+object.GetKind()+" "+client.ObjectKeyFromObject(&object).String()] = object.Object
			}
		}
	}
	return s
}

func (s state) mustEqual(t *testing.T, now state) {
	t.Helper()
	if diff := cmp.Diff(s, now); diff != "" {
		t.Fatalf("the clusters differ from what they were (-then +now):\n%s", diff)
	}
}

func (w *world) state(t *testing.T) state {
	t.Helper()
	return readState(t, w.hub, w.west.Cluster, w.east.Cluster)
}

func list(t *testing.T, cluster *localfleet.Cluster, kind string) []unstructured.Unstructured {
	t.Helper()
	objects := &unstructured.UnstructuredList{}
	objects.SetGroupVersionKind(netv1alpha1.GroupVersion.WithKind(kind + "List"))
	fleettest.Must(t, cluster.List(t.Context(), objects))
	return objects.Items
}

// usersObjects returns the UIDs of the ServiceExports and MultiClusterServices, and of the one ServiceImport that a user made.
func (w *world) usersObjects(t *testing.T) map[string]types.UID {
	t.Helper()
	uids := map[string]types.UID{}
	for _, cluster := range []*localfleet.Cluster{w.hub, w.west.Cluster, w.east.Cluster} {
		for _, kind := range memberKinds {
			for _, object := range list(t, cluster, kind) {
				if kind != "ServiceImport" || cluster == w.west.Cluster && object.GetName() == "api" {
					uids[cluster.Name+" "+kind+" "+object.GetName()] = object.GetUID()
				}
			}
		}
	}
	return uids
}

func (m *member) mcs(t *testing.T, name string) *netv1alpha1.MultiClusterService {
	t.Helper()
	mcs := &netv1alpha1.MultiClusterService{}
	fleettest.Must(t, m.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, mcs))
	return mcs
}

// address returns "" if the MultiClusterService has none.
func (m *member) address(t *testing.T, name string) string {
	t.Helper()
	for _, ingress := range m.mcs(t, name).Status.LoadBalancer.Ingress {
		return ingress.IP
	}
	return ""
}

// endpoints returns the addresses of the slices in a namespace that have a label.
func (m *member) endpoints(t *testing.T, namespace string, labels client.MatchingLabels) (addresses []string) {
	t.Helper()
	var found discoveryv1.EndpointSliceList
	fleettest.Must(t, m.List(t.Context(), &found, client.InNamespace(namespace), labels))
	for _, slice := range found.Items {
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// awaitImport waits until the Service behind a MultiClusterService leads to the pods.
func (m *member) awaitImport(t *testing.T, name string, pods ...string) {
	t.Helper()
	fleettest.Eventually(t, func() error {
		derived := client.MatchingLabels{discoveryv1.LabelServiceName: m.mcs(t, name).Labels[netv1alpha1.LabelDerivedService]}
		if got := m.endpoints(t, "shop", derived); !slices.Equal(got, pods) {
			return fmt.Errorf("%s in %s leads to %v, not %v", name, m.Name, got, pods)
		}
		return nil
	})
}

// awaitAnswers calls a public address through the fake Azure until each of the pods has answered.
func awaitAnswers(t *testing.T, address string, pods ...string) {
	t.Helper()
	caller, silent := fleet.Azure.HTTPClient(fakeazure.Source{Region: "westeurope"}), sets.New(pods...)
	fleettest.Eventually(t, func() error {
		defer caller.CloseIdleConnections()
		response, err := caller.Get("http://" + address + ":80/")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		pod, err := io.ReadAll(response.Body)
		if silent.Delete(string(pod)); err == nil && len(silent) > 0 {
			return fmt.Errorf("%v have not answered", sets.List(silent))
		}
		return err
	})
}

// fleetnetsResources names what mcs has made in Azure.
func fleetnetsResources(t *testing.T) (names []string) {
	t.Helper()
	resources, err := fleet.Azure.Resources(t.Context())
	fleettest.Must(t, err)
	for _, resource := range resources {
		if strings.Contains(string(resource.JSON), "fleetnet") {
			names = append(names, resource.Name)
		}
	}
	return names
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
