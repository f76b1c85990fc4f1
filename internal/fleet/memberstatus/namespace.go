package memberstatus

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// What membership remembers about a member is on its Namespace, the one place that the member cannot write.
const (
	// AnnotationCluster is NAMESPACE/NAME of the Cluster that the member joined through, if any.
	AnnotationCluster = "networking.fleet.azure.com/cluster"
	// AnnotationOverlay names the overlay network that an installer found the member's pods on, if any.
	AnnotationOverlay = "networking.fleet.azure.com/overlay-network"
	// AnnotationHeldBack says why a member that an administrator made has no credential.
	AnnotationHeldBack = "networking.fleet.azure.com/held-back"
	// AnnotationLeaveStarted is when the member was asked to leave.
	AnnotationLeaveStarted = "networking.fleet.azure.com/leave-started"
	// AnnotationTokenHash is set while the member has a token of this hub.
	AnnotationTokenHash = "networking.fleet.azure.com/token-hash"
	// AnnotationTokenLifetime is the lifetime that the hub's API server granted.
	AnnotationTokenLifetime = "networking.fleet.azure.com/token-lifetime"
	// AnnotationRecoveryToken is RecoveryReady, RecoveryPending or what has gone wrong. It is absent if the hub keeps none.
	AnnotationRecoveryToken = "networking.fleet.azure.com/recovery-token"

	RecoveryReady   = "Ready"
	RecoveryPending = "Pending"
)

// LeaveStarted returns when the member was asked to leave, or zero.
func LeaveStarted(namespace *corev1.Namespace) time.Time {
	at, _ := time.Parse(time.RFC3339, namespace.Annotations[AnnotationLeaveStarted]) // Absent is zero.
	return at
}
