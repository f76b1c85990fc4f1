// Package cloudcall tells a controller of a failed call to the cloud, without any cloud's SDK.
package cloudcall

import (
	"errors"
	"time"
)

// Failure is a call that failed. Until RetryAt, the same call returns it again without reaching the cloud.
type Failure struct { //nolint:errname // Like a Problem, it is also kept as state.
	// Message names the cause and the remedy, and stays the same between retries.
	Message string
	// Refused calls will fail again until someone acts. The others are likely to succeed by themselves.
	Refused bool
	// Persistent failures have lasted long enough to be worth a user's attention.
	Persistent bool
	RetryAt    time.Time
	// Cause is the error of the last try.
	Cause error
}

func (f *Failure) Error() string { return f.Message }
func (f *Failure) Unwrap() error { return f.Cause }

// FailureOf returns nil for nil. It takes an error of another kind for a persistent one that has no time to retry.
func FailureOf(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok || err == nil {
		return failure
	}
	return &Failure{Message: err.Error(), Persistent: true, Cause: err}
}
