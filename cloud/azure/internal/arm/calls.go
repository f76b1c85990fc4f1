package arm

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/fleetnet/fleetnet/internal/cloudcall"
)

// Calls applies RetryState to calls that their caller waits for.
type Calls struct {
	clock    clock.Clock
	maxDelay time.Duration
	// failing holds a failingCall for each Call. An entry expires, since its caller may have lost interest.
	failing *cache.Expiring
}

// Call identifies a request. One that differs in any way may be the cure, and so does not wait for another's retry.
type Call struct {
	// Doing completes "... failed".
	Doing string
	// Content is all else that tells the request from others, such as its path and body.
	Content string
}

type failingCall struct {
	RetryState
	err error
}

// NewCalls returns Calls whose retries are at most maxDelay apart, unless Azure asks for more.
func NewCalls(clock clock.Clock, maxDelay time.Duration) *Calls {
	return &Calls{clock: clock, maxDelay: maxDelay, failing: cache.NewExpiringWithClock(clock)}
}

// Do sends a call, unless it failed a moment ago. Any error is a *cloudcall.Failure.
func (c *Calls) Do(ctx context.Context, call Call, send func() error) error {
	stored, _ := c.failing.Get(call)
	state, _ := stored.(failingCall)
	if !c.clock.Now().Before(state.RetryAt) {
		if state.err = send(); state.err == nil {
			c.failing.Delete(call)
			return nil
		}
		now := c.clock.Now()
		state.Fail(Explain(call.Doing, state.err), now, c.maxDelay)
		c.failing.Set(call, state, state.RetryAt.Sub(now)+c.maxDelay+time.Minute)
		if shuttingDown := errors.Is(ctx.Err(), context.Canceled); !shuttingDown {
			log := logr.FromContextOrDiscard(ctx)
			log.Info("A call to Azure failed and will be retried", "cause", state.LastFailure.Detail, "failures", state.Failures)
		}
	}
	last := state.LastFailure
	return &cloudcall.Failure{
		Message: last.Message, Refused: !last.Transient,
		Persistent: state.PersistentFailure(c.clock.Now()) != nil, RetryAt: state.RetryAt, Cause: state.err,
	}
}
