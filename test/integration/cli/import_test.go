package cli_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// exportHeadless exports web from a member as a headless Service with one pod.
func (a app) exportHeadless(number int) {
	member, service := fleet.Member(number), localfleet.Service(a.namespace, "web")
	service.Spec.ClusterIP = corev1.ClusterIPNone
	fleettest.Ensure(a.t, member, service, localfleet.EndpointSlice(service, member.NewPodIP()))
	plugin(a.t, "export web -n %s --context member-%d", a.namespace, number).must(a.t, done)
}

func (a app) in(number int) string {
	return fmt.Sprintf("-n %s --context member-%d", a.namespace, number)
}

func (a app) service(number int, name string) *corev1.Service {
	a.t.Helper()
	service := &corev1.Service{}
	fleettest.Must(a.t, fleet.Member(number).Get(a.t.Context(), client.ObjectKey{Namespace: a.namespace, Name: name}, service))
	return service
}

func (a app) wantNone(number int, object client.Object) {
	a.t.Helper()
	if err := fleet.Member(number).Get(a.t.Context(), a.key(), object); !apierrors.IsNotFound(err) {
		a.t.Errorf("want no %T, got %v", object, err)
	}
}

func TestImportCreatesAServiceWithTheFleetServicesPorts(t *testing.T) {
	t.Parallel()
	a := newApp(t, 1, 2, 3)
	plugin(t, "import web %s", a.in(2)).must(t, failed, "no cluster exports", "--port")
	a.wantNone(2, &netv1alpha1.ServiceImport{})

	exported := localfleet.Service(a.namespace, "web", localfleet.Port("http", 80, 8080), localfleet.Port("grpc", 90, 9090))
	exported.Spec.Ports[1].AppProtocol = new("kubernetes.io/h2c")
	fleettest.Ensure(t, fleet.Member(1), exported, localfleet.EndpointSlice(exported, fleet.Member(1).NewPodIP()))
	plugin(t, "export web %s", a.in(1)).must(t, done)

	plugin(t, "import web %s --dry-run", a.in(2)).must(t, failed, "add --hub-context or --port")
	manifest := plugin(t, "import web %s --dry-run %s", a.in(3), withHub).must(t, done, "kind: Service", "name: grpc")
	a.wantNone(3, &corev1.Service{})
	objects, err := localfleet.DecodeYAML([]byte(manifest.stdout))
	fleettest.Must(t, err)
	fleettest.Ensure(t, fleet.Member(3), objects...)
	fleettest.Eventually(t, func() error { return a.routesTo(3, "web", "member-1") })

	plugin(t, "import svc/web %s", a.in(2)).must(t, done, "is created", "1 imported")
	fleettest.Must(t, a.routesTo(2, "web", "member-1"))
	a.wantNone(2, &netv1alpha1.ServiceImport{})
	created := a.service(2, "web")
	if diff := cmp.Diff(a.service(3, "web").Spec.Ports, created.Spec.Ports); diff != "" || len(created.Spec.Selector) > 0 ||
		len(created.Spec.Ports) != 2 || created.Spec.Ports[1].AppProtocol == nil {
		t.Errorf("the Service has %+v, and differs from the dry run's by:\n%s", created.Spec, diff)
	}
	plugin(t, "import web %s", a.in(2)).must(t, done, "/web imports web")
	if again := a.service(2, "web"); again.ResourceVersion != created.ResourceVersion {
		t.Error("a repeat has changed the Service")
	}

	// Only the annotation asks for the import.
	a.works(2, "Import ok at 10.", "Fill ok Service web: 1 ready from web", "DNS ok web."+a.namespace+".svc")
	eventually(t, "status "+a.in(2), done, a.namespace+" web member-1 member-2 1/1 web (in member-2)")
}

func TestImportOfAHeadlessService(t *testing.T) {
	t.Parallel()
	a := newApp(t, 1, 2)
	a.exportHeadless(1)
	plugin(t, "import web %s", a.in(2)).must(t, done, "1 imported")
	plugin(t, "import web %s --name balanced --headless=false", a.in(2)).must(t, done, "1 imported")
	if a.service(2, "web").Spec.ClusterIP != corev1.ClusterIPNone || a.service(2, "balanced").Spec.ClusterIP == corev1.ClusterIPNone {
		t.Error("want web headless, and balanced not")
	}
	plugin(t, "import web %s --name balanced --headless", a.in(2)).must(t, failed, "differs from --headless")
}

func TestImportAnnotatesAServiceThatExistsAndExplainFollowsIt(t *testing.T) {
	t.Parallel()
	a := newApp(t, 1, 2, 3)
	a.export(1, 2, "")
	a.export(3, 1, "")
	front := localfleet.Service(a.namespace, "front")
	fleettest.Ensure(t, fleet.Member(2), front, localfleet.EndpointSlice(front, fleet.Member(2).NewPodIP()))
	before, into, explain := a.service(2, "front").Spec, "import web --name front "+a.in(2), "explain front "+a.in(2)

	plugin(t, "%s --port 81", into).must(t, failed, "its ports differ from --port")
	plugin(t, "%s --clusters Member-3", into).must(t, done, "1 imported, 1 of its own")
	plugin(t, "%s", into).must(t, done, "1 imported")
	eventually(t, explain, done, "/front, which imports web, seen from", "1 ready from web in member-3, and 1 of its own")

	plugin(t, "%s --clusters member-9", into).must(t, broken, "(UnknownCluster)", "member-9")
	eventually(t, explain, done, "Warning: Fill (UnknownCluster)", "keeps the clusters that it had")
	eventually(t, "status "+a.in(2), done, "UnknownCluster")
	plugin(t, "%s --clusters=", into).must(t, done, "3 imported")
	if diff := cmp.Diff(before, a.service(2, "front").Spec); diff != "" {
		t.Errorf("the Service's spec has changed:\n%s", diff)
	}
}

func TestImportNamesARefusedWriteOfItsStatus(t *testing.T) {
	t.Parallel()
	a := newApp(t, 1, 2)
	a.export(1, 1, "")
	fleettest.Obstruct(t, fleet.Member(2).Deny, localfleet.WriteMatch{Resource: "endpointslices", Namespace: a.namespace, Message: "frozen"})
	t.Log(eventually(t, "import web --port http:80 --timeout 2s "+a.in(2), timedOut, "its last failed write", "frozen"))
}

func TestExplainNamesWhatKeepsAServiceEmpty(t *testing.T) {
	t.Parallel()
	a := newApp(t, 1, 2)
	plugin(t, "import web %s --port http:80,admin:81", a.in(2)).must(t, broken, "(NotExported)")
	a.names(2, "Export (NotExported)")
	a.export(1, 1, "")
	a.names(2, "Fill (PortNotFound)", "admin")

	service := localfleet.Service(a.namespace, "typo")
	service.Annotations, service.Spec.Selector = map[string]string{netv1alpha1.AnnotationImport + "s": "web"}, nil
	fleettest.Ensure(t, fleet.Member(2), service)
	eventually(t, "explain typo "+a.in(2), broken, "First broken hop: Fill (InvalidAnnotation)", "is misspelt")
}

func TestMinReadyIsSetAndExplained(t *testing.T) {
	t.Parallel()
	a := newApp(t, 1, 2, 3)
	plugin(t, "export web %s --min-ready 0", a.in(1)).must(t, usage, "--min-ready")
	a.export(1, 1, "--min-ready 3")
	a.imports(2)
	a.works(2, "Warning: Slices (BelowMinReady)", "min-ready asks for 3")
	eventually(t, "status --context hub -n "+a.namespace, done, "BelowMinReady")
	eventually(t, "status "+a.in(2), done, "BelowMinReady")
	a.export(3, 2, "--priority 1")
	a.works(2, "go to 3 ready endpoints; min-ready is 3")
}
