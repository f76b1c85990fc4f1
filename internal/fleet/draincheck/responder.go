package draincheck

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	"github.com/fleetnet/fleetnet/internal/fleet/hublink"
)

// quietPeriod spares a heartbeat: what moves within this time is not reported as waiting.
const quietPeriod = time.Second

var probeBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.5, Steps: 10, Cap: time.Second}

// Probe looks at an agent's cluster once. It is called again until nothing is waiting. A failure counts as waiting.
type Probe func(context.Context) (waiting, kept []Finding, err error)

// Responder replies to the checks of one agent. Set its exported fields before the first session begins.
type Responder struct {
	// NewProbe is called once for each check. If it is nil, the agent has nothing to move.
	NewProbe func(Check) Probe
	// After, if set, is the agent that must confirm a check before this one looks at it.
	After clusterv1beta1.AgentType
	// Beat sends a heartbeat at once.
	Beat func()

	mu      sync.Mutex
	running map[Check]run
	replies map[Check]Reply
}

type run struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// Condition goes into each heartbeat.
func (r *Responder) Condition() metav1.Condition {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Condition(slices.Collect(maps.Values(r.replies)))
}

// Attach is the link's hook for a new session.
func (r *Responder) Attach(session *hublink.Session) error {
	session.Membership.Subscribe(func(_, current *clusterv1beta1.InternalMemberCluster) { r.observe(session.Context(), current) })
	return nil
}

func (r *Responder) observe(session context.Context, member *clusterv1beta1.InternalMemberCluster) {
	if session.Err() != nil {
		return
	}
	open := ChecksOf(member)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		r.running, r.replies = map[Check]run{}, map[Check]Reply{}
	}
	for check, run := range r.running {
		// The reply leaves the hub with the next regular heartbeat.
		if sessionEnded := run.ctx.Err() != nil; sessionEnded || !slices.Contains(open, check) {
			run.cancel()
			delete(r.running, check)
			delete(r.replies, check)
		}
	}
	for _, check := range open {
		if _, started := r.running[check]; !started && r.isDue(member, check) {
			ctx, cancel := context.WithCancel(session)
			r.running[check] = run{ctx, cancel}
			go r.answer(ctx, check)
		}
	}
}

func (r *Responder) isDue(member *clusterv1beta1.InternalMemberCluster, check Check) bool {
	if r.After == "" {
		return true
	}
	reply, replied := ReplyOf(member, r.After, check)
	return replied && reply.Confirms()
}

func (r *Responder) answer(ctx context.Context, check Check) {
	if r.NewProbe == nil {
		r.send(ctx, Reply{Check: check})
		return
	}
	probe, began := r.NewProbe(check), time.Now()
	const immediate, sliding = true, true
	// The only error is that the check, or the session, has ended.
	_ = probeBackoff.DelayFunc().Until(ctx, immediate, sliding, func(ctx context.Context) (bool, error) {
		waiting, kept, err := probe(ctx)
		if err != nil {
			waiting = append(waiting, Finding{Object: "its check", Cause: err.Error()})
		}
		reply := Reply{Check: check, Waiting: Summarize(waiting), Kept: Summarize(kept)}
		if reply.Confirms() || time.Since(began) >= quietPeriod {
			r.send(ctx, reply)
		}
		return reply.Confirms(), nil
	})
}

func (r *Responder) send(ctx context.Context, reply Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() == nil && !equality.Semantic.DeepEqual(r.replies[reply.Check], reply) {
		r.replies[reply.Check] = reply
		r.Beat()
	}
}
