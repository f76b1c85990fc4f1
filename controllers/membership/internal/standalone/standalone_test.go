package standalone

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/membership/internal/hubside"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/test/fakecluster"
)

// newHub has members west and east, whose pod ranges are apart.
func newHub(t *testing.T) (*fakecluster.Cluster, *reconciler, chan string) {
	var objects []client.Object
	for name, ranges := range map[string]string{"west": "10.1.0.0/20", "east": "10.2.0.0/20"} {
		namespace := metav1.ObjectMeta{Name: names.MemberNamespace(name), Annotations: map[string]string{netv1alpha1.AnnotationPodRanges: ranges}}
		objects = append(objects, &corev1.Namespace{ObjectMeta: namespace},
			&clusterv1beta1.InternalMemberCluster{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: name}})
	}
	hub, recorder := fakecluster.New(t, objects...), events.NewFakeRecorder(100)
	return hub, &reconciler{
		Options: Options{TokenLifetime: time.Hour}, events: recorder,
		hub: &hubside.Hub{Live: hub, Cache: hub, Config: &rest.Config{Host: "https://127.0.0.1:6443"}},
	}, recorder.Events
}

// reconcile returns the member's Namespace afterwards.
func reconcile(t *testing.T, r *reconciler, member string) (*corev1.Namespace, error) {
	t.Helper()
	key, namespace := client.ObjectKey{Name: names.MemberNamespace(member)}, &corev1.Namespace{}
	_, outcome := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})
	if err := r.hub.Live.Get(t.Context(), key, namespace); err != nil {
		t.Fatal(err)
	}
	return namespace, outcome
}

func TestAMemberWhoseCredentialIsRefusedSaysWhy(t *testing.T) {
	for _, kind := range []string{"RoleBinding", "Secret"} {
		hub, r, recorded := newHub(t)
		hub.Refuse(kind, errors.New("denied: "+strings.Repeat("拒", 500)))
		for range 3 {
			namespace, err := reconcile(t, r, "west")
			why := namespace.Annotations[memberstatus.AnnotationHeldBack]
			if err == nil || !strings.Contains(why, kind) || !strings.Contains(why, "denied") {
				t.Fatalf("with its %s refused, the member is held back because %q; retried: %t", kind, why, err != nil)
			}
		}
		if len(recorded) != 1 {
			t.Fatalf("%d events", len(recorded))
		}
		hub.Refuse(kind, nil)
		if namespace, err := reconcile(t, r, "west"); err != nil ||
			namespace.Annotations[memberstatus.AnnotationHeldBack] != "" || hub.Tokens != 1 {
			t.Errorf("afterwards: %v, annotations %v, %d tokens", err, namespace.Annotations, hub.Tokens)
		}
	}
}

func TestALongReasonToHoldBackIsCutByBytes(t *testing.T) {
	hub, r, recorded := newHub(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: names.MemberNamespace("west"), Annotations: map[string]string{netv1alpha1.AnnotationPodRanges: strings.Repeat("範", 500)},
	}}
	if err := hub.Update(t.Context(), namespace); err != nil {
		t.Fatal(err)
	}
	if _, err := reconcile(t, r, "west"); err != nil || len(recorded) != 1 {
		t.Fatalf("%d events, %v", len(recorded), err)
	}
	if note := strings.TrimPrefix(<-recorded, "Warning HeldBack "); len(note) > 1024 || !utf8.ValidString(note) {
		t.Errorf("the note has %d bytes", len(note))
	}
}

func TestAMistakeInALiveMembersPodRangesIsReported(t *testing.T) {
	for typed, want := range map[string]string{"10.0.0.0/8": "overlaps 10.2.0.0/20 of member east", "10.1.0.0": "not a CIDR"} {
		hub, r, recorded := newHub(t)
		_, eastErr := reconcile(t, r, "east")
		west, westErr := reconcile(t, r, "west")
		west.Annotations[netv1alpha1.AnnotationPodRanges] = typed
		if err := errors.Join(eastErr, westErr, hub.Update(t.Context(), west)); err != nil {
			t.Fatal(err)
		}
		west, err := reconcile(t, r, "west")
		if err != nil || !memberstatus.HasToken(west) || len(recorded) != 1 || !strings.Contains(<-recorded, want) {
			t.Errorf("with %s, want the credential kept and an event with %q: %v", typed, want, err)
		}
	}
}

func TestAMemberThatExportsNodesMayShareItsPodRangesButNotItsNodes(t *testing.T) {
	for _, test := range []struct{ endpoints, nodeRanges, heldBack string }{
		{"", "10.1.0.0/24", "pod range 10.2.0.0/20 overlaps 10.2.0.0/20 of member east"},
		{" Nodes", "10.1.0.0/24", ""},
		{"nodes", "10.2.0.0/24", "node range 10.2.0.0/24 overlaps 10.2.0.0/20 of member east"},
		{"nodes", "10.1.0.0", netv1alpha1.AnnotationNodeRanges + `: "10.1.0.0" is not a CIDR`},
	} {
		hub, r, _ := newHub(t)
		_, eastErr := reconcile(t, r, "east")
		west := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.MemberNamespace("west"), Annotations: map[string]string{
			netv1alpha1.AnnotationPodRanges: "10.2.0.0/20", netv1alpha1.AnnotationNodeRanges: test.nodeRanges,
			netv1alpha1.AnnotationEndpoints: test.endpoints,
		}}}
		if err := errors.Join(eastErr, hub.Update(t.Context(), west)); err != nil {
			t.Fatal(err)
		}
		west, err := reconcile(t, r, "west")
		why := west.Annotations[memberstatus.AnnotationHeldBack]
		if err != nil || !strings.Contains(why, test.heldBack) || memberstatus.HasToken(west) != (test.heldBack == "") {
			t.Errorf("%+v: held back because %q; %v", test, why, err)
		}
	}
}
