package fakeazure

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"
)

// FaultKind is a way in which an ARM call goes wrong.
type FaultKind string

// These faults refuse the request, which then changes nothing.
const (
	// Conflict is 409 AnotherOperationInProgress.
	Conflict FaultKind = "Conflict"
	// PreconditionFailed is 412.
	PreconditionFailed FaultKind = "PreconditionFailed"
	// Throttled is 429 SubscriptionRequestsThrottled, with Retry-After.
	Throttled FaultKind = "Throttled"
	// Retryable is the 429 that is not throttling: RetryableError.
	Retryable FaultKind = "Retryable"
	// InternalError is 500.
	InternalError FaultKind = "InternalError"
	// Unavailable is 503.
	Unavailable FaultKind = "Unavailable"
	// Forbidden is 403 AuthorizationFailed.
	Forbidden FaultKind = "Forbidden"
)

// These faults let the request in.
const (
	// CanceledOperation ends a PUT or DELETE as superseded: only the etag changes.
	CanceledOperation FaultKind = "CanceledOperation"
	// FailedOperation leaves the resource Failed: GET shows the write, but traffic
	// follows the last one that succeeded.
	FailedOperation FaultKind = "FailedOperation"
	// SlowOperation keeps a PUT or DELETE in progress for Delay.
	SlowOperation FaultKind = "SlowOperation"
	// LostReply carries out the request and then breaks the connection.
	LostReply FaultKind = "LostReply"
	// SlowRequest only applies Delay.
	SlowRequest FaultKind = "SlowRequest"
)

const (
	// Writes is the Method that matches everything but reads.
	Writes = "WRITES"
	// Forever is the Count that lasts until ClearFaults.
	Forever = -1
)

// Fault makes some ARM calls go wrong. A call suffers the oldest fault that matches
// it. Faults do not survive a restart.
type Fault struct {
	Kind FaultKind
	// Method is an HTTP method, Writes, or empty for all.
	Method string
	// Path is a regular expression, sought in the request's path in any case.
	Path string
	// ClientID limits the fault to one caller.
	ClientID string
	// Skip lets this many matching calls pass first.
	Skip int
	// Count is how many calls suffer: 1 by default, or Forever.
	Count int
	// Delay holds the request back before it is handled; but see SlowOperation.
	Delay time.Duration
	// RetryAfter is sent with a refusal. For Throttled it is one second by default.
	RetryAfter time.Duration
}

type armedFault struct {
	Fault
	path *regexp.Regexp
}

var (
	operationFaults = []FaultKind{CanceledOperation, FailedOperation, SlowOperation}
	otherFaults     = []FaultKind{
		Conflict, PreconditionFailed, Throttled, Retryable, InternalError, Unavailable, Forbidden, LostReply, SlowRequest,
	}
)

func (s *Server) inject(faults []Fault) error {
	var armed []*armedFault
	for _, f := range faults {
		if kinds := slices.Concat(operationFaults, otherFaults); !slices.Contains(kinds, f.Kind) {
			return fmt.Errorf("fault kind %q is not one of %v", f.Kind, kinds)
		}
		pattern, err := regexp.Compile("(?i)" + f.Path)
		methodErr := requiredEnum("the fault's method", &f.Method,
			"", Writes, http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete)
		if err := firstError(err, methodErr); err != nil {
			return err
		}
		f.Count = cmp.Or(f.Count, 1)
		armed = append(armed, &armedFault{f, pattern})
	}
	s.faults = append(s.faults, armed...)
	return nil
}

func (f *armedFault) matches(c *call) bool {
	if slices.Contains(operationFaults, f.Kind) && c.Method != http.MethodPut && c.Method != http.MethodDelete {
		return false
	}
	return (f.Method == "" || f.Method == c.Method || f.Method == Writes && verb(c.Method) != "read") &&
		(f.ClientID == "" || same(f.ClientID, c.caller.ClientID)) && f.path.MatchString(c.id)
}

func (s *Server) takeFault(c *call) Fault {
	for i, f := range s.faults {
		if !f.matches(c) {
			continue
		}
		if f.Skip > 0 {
			f.Skip--
			continue
		}
		if f.Count == 1 {
			s.faults = slices.Delete(s.faults, i, i+1)
		} else if f.Count > 1 {
			f.Count--
		}
		return f.Fault
	}
	return Fault{}
}

// refusal returns nil for the faults that let the request in.
func (f Fault) refusal(c *call) error {
	var refusal *Error
	switch f.Kind {
	case Conflict:
		refusal = operationInProgress(c.id)
	case PreconditionFailed:
		refusal = staleEtag(c.id)
	case Throttled:
		return throttled(c, cmp.Or(f.RetryAfter, time.Second))
	case Retryable:
		refusal = refuse(http.StatusTooManyRequests, "RetryableError", "A retryable error occurred.").
			withDetail("RetryableErrorDueToAnotherOperation", "Another operation is updating resource %s.", c.id)
	case InternalError:
		refusal = refuse(http.StatusInternalServerError, "InternalServerError", "An error occurred.")
	case Unavailable:
		refusal = refuse(http.StatusServiceUnavailable, "ServiceUnavailable", "The service is temporarily unavailable.")
	case Forbidden:
		action := provider + "/locations/operations/read"
		if target, err := parsePath(c.id); err == nil {
			action = target.action(c.Method)
		} else if target, ok := parseProfilePath(c.id); ok {
			action = target.action(c.Method)
		}
		refusal = c.caller.forbidden(action, c.id)
	default:
		return nil
	}
	return refusal.withRetryAfter(f.RetryAfter)
}
