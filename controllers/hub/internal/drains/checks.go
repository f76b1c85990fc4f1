// Package drains tells operators how a member's drain is going. The hub's answers to importers carry the drain itself.
package drains

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	"github.com/fleetnet/fleetnet/controllers/hub/internal/members"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// fleet is the one key: every member gets the same checks.
type fleet struct{}

// checkReconciler runs the hub's side of the protocol that package draincheck describes.
type checkReconciler struct {
	members *members.Registry
	answers loop.Attempter
	// answered are the checks since whose start every answer has been tried.
	answered []draincheck.Check
}

// Setup adds the package's two controllers to the manager. Answers is the controller that answers importers.
func Setup(mgr manager.Manager, registry *members.Registry, answers loop.Attempter) error {
	queue, err := loop.New(mgr, "drainchecks", &checkReconciler{members: registry, answers: answers})
	if err != nil {
		return err
	}
	registry.Subscribe(func(string) { queue.Add("", fleet{}) })
	registry.Memberships.Subscribe(func(old, current *clusterv1beta1.InternalMemberCluster) {
		const key = draincheck.AnnotationChecks
		if current != nil && (old == nil || old.Annotations[key] != current.Annotations[key]) {
			queue.Add("", fleet{})
		}
	})
	return setupWarnings(mgr, registry)
}

func (*checkReconciler) Keys() []fleet { return []fleet{{}} }

func (r *checkReconciler) Reconcile(ctx context.Context, _ fleet) error {
	checks := r.openChecks()
	if slices.ContainsFunc(checks, func(check draincheck.Check) bool { return !slices.Contains(r.answered, check) }) {
		// Otherwise a member could confirm by an answer that is left over from an earlier drain.
		if err := r.answers.AttemptAll(ctx); err != nil {
			return fmt.Errorf("answer importers before a drain is checked: %w", err)
		}
	}
	r.answered = checks

	var writes loop.Writes
	posted := draincheck.Encode(checks)
	for _, member := range r.members.All() {
		if member.Membership != nil && member.Membership.Annotations[draincheck.AnnotationChecks] != posted {
			writes.Go(func() error { return r.members.Annotate(ctx, member, draincheck.AnnotationChecks, posted) })
		}
	}
	return writes.Wait()
}

func (r *checkReconciler) openChecks() (checks []draincheck.Check) {
	for _, namespace := range r.members.Namespaces.All() {
		id := draincheck.IDOf(namespace)
		if id == "" {
			continue
		}
		// The member is read after the ID, so that its state is at least as new.
		if member, ok := r.members.ByNamespace(namespace.Name); ok {
			checks = append(checks, draincheck.Check{ID: id, Member: member.Name, Draining: member.Draining})
		}
	}
	return checks
}
