package joinleave

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/internal/cli/internal/kube"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/deploy/preflight"
	"github.com/fleetnet/fleetnet/internal/fleet/hubtoken"
)

const undoTimeout = 20 * time.Second

// Preflight tries a plan on both clusters before either is changed, and takes out of it what they refuse and can do
// without. Unless it is a dry run, it creates the programs' namespaces for that, and deletes them after a refusal.
func (c Clusters) Preflight(ctx context.Context, plan *Plan, dryRun bool) (err error) {
	if plan.isNewcomer {
		if err := c.refuseOverlap(ctx, plan.name, plan.settings); err != nil {
			return err
		}
	}
	if err := c.tryRegistration(ctx, plan); err != nil {
		return err
	}

	var hub, member preflight.Report
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
			defer cancel()
			err = errors.Join(err, installer(c.Hub).Delete(ctx, hub.Created...), installer(c.Member).Delete(ctx, member.Created...))
		}
	}()
	if hub, err = c.check(ctx, c.Hub, plan.Hub, dryRun); err != nil {
		return err
	}
	if member, err = c.check(ctx, c.Member, plan.Member, dryRun); err != nil {
		return err
	}
	memberErr := refusals(c.Member, member)
	if member.Upgrade && memberErr != nil && !dryRun && len(hub.Refusals) == 0 {
		// The agents that run must not lose their credential over a change that they cannot have.
		plan.agentsRefused = errors.Join(memberErr, errors.New("the credential is in place, and the agents are left as they were"))
		plan.Member, memberErr = nil, nil
	}
	if err := errors.Join(refusals(c.Hub, hub), memberErr); err != nil {
		return err
	}
	plan.Hub, plan.Member, plan.omitted = hub.Admitted(plan.Hub), member.Admitted(plan.Member), member.Omitted
	return c.tryCredential(ctx)
}

func (c Clusters) check(ctx context.Context, cluster *kube.Cluster, objects manifests.Objects, dryRun bool) (preflight.Report, error) {
	if objects == nil {
		return preflight.Report{}, nil
	}
	target := preflight.Cluster{
		Installer: installer(cluster), Config: cluster.Config, StandardAPIOff: "--standard-api=false", DNSOff: "--clusterset-dns=off",
	}
	check := target.Prepare
	if dryRun {
		check = target.Check
	}
	report, err := check(ctx, objects)
	if err != nil {
		return report, cluster.Wrap(err)
	}
	for _, warning := range report.Warnings {
		c.Progress("Warning: context %s: %s", cluster.Context, warning)
	}
	return report, nil
}

func refusals(cluster *kube.Cluster, report preflight.Report) (err error) {
	for _, refusal := range report.Refusals {
		err = errors.Join(err, cluster.Wrap(errors.New(refusal)))
	}
	return err
}

func (c Clusters) tryRegistration(ctx context.Context, plan *Plan) error {
	for _, object := range plan.Registration {
		// Join waits for a kind or a namespace that is still to come, and for a namespace that is still to go.
		_, err := createOrMerge(ctx, client.NewDryRunClient(c.Hub), object)
		if kube.IgnoreAbsent(err) != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return c.Hub.Wrap(preflight.Explain(object, err))
		}
	}
	return nil
}

func (c Clusters) tryCredential(ctx context.Context) error {
	_, err := c.storeCredential(ctx, client.NewDryRunClient(c.Member), map[string][]byte{hubtoken.KeyToken: []byte("preflight")})
	if client.IgnoreNotFound(err) != nil {
		secret := manifests.Credential(c.Namespace, manifests.HubAddress{}, "")[0]
		return c.Member.Wrap(preflight.Explain(secret, err))
	}
	return nil
}
