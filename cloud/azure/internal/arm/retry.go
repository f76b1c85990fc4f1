package arm

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// transientGrace is how long a transient failure is kept out of users' conditions.
const transientGrace = 10 * time.Second

// RetryState counts the failures in a row of one call, and says when to retry it.
type RetryState struct {
	Failures              int
	FailingSince, RetryAt time.Time
	LastFailure           *Failure
	delays                wait.Backoff
}

// Fail records a failure.
func (r *RetryState) Fail(f *Failure, now time.Time, maxDelay time.Duration) {
	if r.Failures++; r.Failures == 1 {
		r.FailingSince = now
		r.delays = wait.Backoff{Duration: min(100*time.Millisecond, maxDelay), Factor: 2, Jitter: 0.2, Steps: 12, Cap: maxDelay}
	}
	r.LastFailure, r.RetryAt = f, now.Add(max(r.delays.Step(), f.RetryAfter))
}

// PersistentFailure returns the failure once it is worth a user's attention. Even a refusal
// gets a second try, since it may have come from a race with another write.
func (r *RetryState) PersistentFailure(now time.Time) *Failure {
	if r.Failures > 1 && (!r.LastFailure.Transient || now.Sub(r.FailingSince) > transientGrace) {
		return r.LastFailure
	}
	return nil
}
