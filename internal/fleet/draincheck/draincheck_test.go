package draincheck

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
)

type membership = clusterv1beta1.InternalMemberCluster

const memberNet, mcs = clusterv1beta1.ServiceExportImportAgent, clusterv1beta1.MultiClusterServiceAgent

var first, second = Check{ID: "1", Member: "west", Draining: true}, Check{ID: "2", Member: "west", Draining: true}

func posted(checks ...Check) *membership {
	return &membership{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{AnnotationChecks: Encode(checks)}}}
}

func with(member *membership, agent clusterv1beta1.AgentType, c metav1.Condition) *membership {
	member.Status.AgentStatus = append(member.Status.AgentStatus, clusterv1beta1.AgentStatus{Type: agent, Conditions: []metav1.Condition{c}})
	return member
}

// agent is a responder whose probes wait while it is stuck.
type agent struct {
	Responder
	stuck         atomic.Bool
	beats, probes atomic.Int32
}

func newAgent(after clusterv1beta1.AgentType) *agent {
	a := &agent{}
	a.After, a.Beat = after, func() { a.beats.Add(1) }
	a.NewProbe = func(Check) Probe {
		return func(context.Context) (waiting, kept []Finding, err error) {
			if a.probes.Add(1); a.stuck.Load() {
				err = errors.New("stuck")
			}
			return nil, nil, err
		}
	}
	return a
}

// says returns, once a minute has passed, what the agent's heartbeat would say of a check.
func (a *agent) says(check Check) string {
	time.Sleep(time.Minute)
	switch reply, replied := ReplyOf(with(posted(), mcs, a.Condition()), mcs, check); {
	case !replied:
		return "nothing"
	case reply.Confirms():
		return "moved"
	default:
		return reply.Waiting.First[0].Cause
	}
}

func (a *agent) want(t *testing.T, check Check, says string, beats int32) {
	t.Helper()
	if got := a.says(check); got != says || a.beats.Load() != beats {
		t.Errorf("the agent says %s after %d heartbeats, want %s after %d", got, a.beats.Load(), says, beats)
	}
}

func TestAnAgentBeatsOnlyWhenItsReplyChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent("")
		a.observe(t.Context(), posted())
		if a.want(t, first, "nothing", 0); a.probes.Load() > 0 {
			t.Error("it has probed without a check")
		}
		a.stuck.Store(true)
		a.observe(t.Context(), posted(first))
		a.want(t, first, "stuck", 1)
		a.stuck.Store(false)
		a.want(t, first, "moved", 2)

		probes := a.probes.Load()
		a.observe(t.Context(), posted(first))
		if a.want(t, first, "moved", 2); a.probes.Load() != probes {
			t.Error("it goes on probing after it has confirmed")
		}
		a.observe(t.Context(), posted())
		a.want(t, first, "nothing", 2)
	})
}

func TestAReplyCountsOnlyForItsOwnCheckAndSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent("")
		session, end := context.WithCancel(t.Context())
		a.observe(session, posted(first))
		a.want(t, first, "moved", 1)
		a.want(t, second, "nothing", 1)
		a.want(t, Check{ID: first.ID, Member: first.Member}, "nothing", 1)

		end()
		a.stuck.Store(true)
		a.observe(t.Context(), posted(first))
		a.observe(session, posted()) // An event of the old session may come late.
		a.want(t, first, "stuck", 2)
	})
}

func TestMCSLooksOnlyOnceMemberNetHasConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(memberNet)
		for _, reply := range []Reply{{Check: first}, {Check: second, Waiting: Findings{Count: 1}}} {
			a.observe(t.Context(), with(posted(second), memberNet, Condition([]Reply{reply})))
			a.want(t, second, "nothing", 0)
		}
		a.observe(t.Context(), with(posted(second), memberNet, Condition([]Reply{{Check: second}})))
		a.want(t, second, "moved", 1)
	})
}

func TestTheRepliesToManyChecksFitIntoACondition(t *testing.T) {
	var findings []Finding
	for i := range 1000 {
		findings = append(findings, Finding{fmt.Sprint("import shop/web-", i), strings.Repeat("cause ", 1000)})
	}
	var replies []Reply
	for i := range 200 {
		check := Check{ID: strings.Repeat("I", 26), Member: fmt.Sprint("member-", i)}
		replies = append(replies, Reply{Check: check, Waiting: Summarize(findings)})
	}
	for _, count := range []int{1, len(replies)} {
		condition := Condition(replies[:count])
		reply, _ := ReplyOf(with(posted(), mcs, condition), mcs, replies[0].Check)
		if len(condition.Message) > maxMessageBytes || reply.Waiting.Count != len(findings) || count == 1 && len(reply.Waiting.First) == 0 {
			t.Errorf("%d replies take %d bytes, and the first is read as %+v", count, len(condition.Message), reply)
		}
	}
}
