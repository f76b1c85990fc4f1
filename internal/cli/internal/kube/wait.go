package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const pollInterval = 250 * time.Millisecond

// ErrTimeout means that what was waited for has not happened yet.
var ErrTimeout = errors.New("timed out")

// Progress shows the user one line.
type Progress func(format string, args ...any)

// Wait polls until check awaits nothing, and shows each new thing that it awaits. It rides out an API server that is
// away for a while, and ends with the context.
func (p Progress) Wait(ctx context.Context, check func() (awaited string, err error)) error {
	last, shown, first := "the API server", "", true
	const immediate, sliding = true, true // Sliding pauses after a slow check too.
	err := wait.Backoff{Duration: pollInterval}.DelayFunc().Until(ctx, immediate, sliding, func(context.Context) (bool, error) {
		awaited, err := check()
		switch {
		case err != nil && ctx.Err() != nil:
			return false, ctx.Err()
		case transient(err):
			awaited = fmt.Sprintf("the API server (%v)", err)
		case err != nil || awaited == "":
			return true, err
		}
		// What is over by the second look is not worth a line.
		if last = awaited; awaited != shown && !first && ctx.Err() == nil {
			shown = awaited
			p("Waiting for %s", awaited)
		}
		first = false
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w waiting for %s", ErrTimeout, last)
	}
	return err
}

// ForCleanUp gives a command that has timed out, or been interrupted, a moment to remove what it made for its own use.
func ForCleanUp(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}

func transient(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)
}
