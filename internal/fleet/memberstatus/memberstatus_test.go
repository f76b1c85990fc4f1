package memberstatus

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

const memberNet, mcs = clusterv1beta1.ServiceExportImportAgent, clusterv1beta1.MultiClusterServiceAgent

func reporting(reports map[clusterv1beta1.AgentType]metav1.Condition) *clusterv1beta1.InternalMemberCluster {
	member := &clusterv1beta1.InternalMemberCluster{}
	for agent, condition := range reports {
		report := clusterv1beta1.AgentStatus{Type: agent, Conditions: []metav1.Condition{condition}}
		member.Status.AgentStatus = append(member.Status.AgentStatus, report)
	}
	return member
}

func namespaceOf(member, ranges string, annotations map[string]string) corev1.Namespace {
	annotations = labels.Merge(annotations, labels.Set{netv1alpha1.AnnotationPodRanges: ranges})
	return corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.MemberNamespace(member), Annotations: annotations}}
}

func TestAgentsAreAwaitedUntilTheyReportTheReason(t *testing.T) {
	joined := metav1.Condition{Type: clusterv1beta1.AgentJoined, Reason: clusterv1beta1.ReasonAgentJoined}
	left := metav1.Condition{Type: clusterv1beta1.AgentJoined, Reason: clusterv1beta1.ReasonAgentLeft}
	for want, reports := range map[string]map[clusterv1beta1.AgentType]metav1.Condition{
		"member-net and mcs": nil,
		"mcs":                {memberNet: joined},
		"member-net":         {memberNet: left, mcs: joined},
		"":                   {memberNet: joined, mcs: joined},
	} {
		if got := Awaited(reporting(reports), clusterv1beta1.ReasonAgentJoined); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyMCSSaysWhetherAMemberOwnsLoadBalancers(t *testing.T) {
	owns := metav1.Condition{Type: clusterv1beta1.AgentOwnsLoadBalancers, Status: metav1.ConditionTrue}
	for agent, want := range map[clusterv1beta1.AgentType]metav1.ConditionStatus{mcs: metav1.ConditionTrue, memberNet: ""} {
		if got := OwnsLoadBalancers(reporting(map[clusterv1beta1.AgentType]metav1.Condition{agent: owns})); got != want {
			t.Errorf("from %s: got %q, want %q", agent, got, want)
		}
	}
}

func TestAHeldTokenIsReadAsItWasReported(t *testing.T) {
	for _, want := range []HeldToken{{Lifetime: time.Hour}, {Lifetime: 24 * time.Hour, Recoverable: true}} {
		if got := HeldTokenOf(reporting(map[clusterv1beta1.AgentType]metav1.Condition{memberNet: want.Condition()})); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if got := HeldTokenOf(reporting(nil)); got != (HeldToken{}) {
		t.Errorf("without a report: got %+v", got)
	}
}

func TestAMemberHoldsItsRangesWhileItCanUseThem(t *testing.T) {
	const then = "2026-01-02T03:04:05Z"
	for title, test := range map[string]struct {
		annotations    map[string]string
		deleted, holds bool
	}{
		"new":                     {holds: true},
		"held back":               {annotations: map[string]string{AnnotationHeldBack: "why"}},
		"held back, with a token": {annotations: map[string]string{AnnotationHeldBack: "why", AnnotationTokenHash: "x"}, holds: true},
		"leaving":                 {annotations: map[string]string{AnnotationLeaveStarted: then, AnnotationTokenHash: "x"}, holds: true},
		"left":                    {annotations: map[string]string{AnnotationLeaveStarted: then}},
		"being deleted":           {annotations: map[string]string{AnnotationTokenHash: "x"}, deleted: true},
	} {
		namespace := namespaceOf("west", "10.1.0.0/16", test.annotations)
		if test.deleted {
			namespace.DeletionTimestamp = new(metav1.Now())
		}
		if got := HeldRanges(&namespace); (len(got) > 0) != test.holds {
			t.Errorf("%s: got %v", title, got)
		}
	}
}

func TestTheFirstOverlapWithAnotherMemberIsNamed(t *testing.T) {
	noMember := namespaceOf("", "10.0.0.0/8", nil)
	noMember.Name = "shop"
	namespaces := []corev1.Namespace{
		noMember, namespaceOf("west", "10.0.0.0/8", nil), namespaceOf("east", "10.2.0.0/16", nil), namespaceOf("north", "10.3.0.0/16", nil),
	}
	for ours, want := range map[string]string{
		"10.1.0.0/16": "<nil>",
		"10.0.0.0/8":  "pod range 10.0.0.0/8 overlaps 10.2.0.0/16 of member east",
		"10.3.1.0/24": "pod range 10.3.1.0/24 overlaps 10.3.0.0/16 of member north",
	} {
		ranges := Ranges{Pods: []netip.Prefix{netip.MustParsePrefix(ours)}}
		if got := fmt.Sprint(ranges.FirstOverlap(names.MemberNamespace("west"), namespaces)); got != want {
			t.Errorf("%s: got %q, want %q", ours, got, want)
		}
	}
}

func TestAHubIsKubeFleetsIfItServesMemberClusters(t *testing.T) {
	for kind, want := range map[string]bool{"InternalMemberCluster": false, "MemberCluster": true} {
		mapper := meta.NewDefaultRESTMapper(nil)
		mapper.Add(clusterv1beta1.GroupVersion.WithKind(kind), meta.RESTScopeRoot)
		if got, err := OnKubeFleetHub(mapper); got != want || err != nil {
			t.Errorf("with %s: got %t, %v", kind, got, err)
		}
	}
}

func TestAnAbandonedMembersMessageSaysHowToFindWhatRemains(t *testing.T) {
	got := Abandoned("west", "mcs")
	if got.Reason != "MemberAbandoned" || !strings.HasSuffix(got.Message, "az resource list --tag fleetnet-member=west") {
		t.Errorf("got %+v", got)
	}
}
