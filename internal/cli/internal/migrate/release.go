package migrate

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/internal/cli/internal/joinleave"
	"github.com/fleetnet/fleetnet/internal/deploy/install"
	"github.com/fleetnet/fleetnet/internal/rules/implicitimport"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Release takes the marks of Azure's controllers off the CRDs and users' objects, and deletes the hub's records. The old
// derived Services and their slices stay, and go on serving.
func (f Fleet) Release(ctx context.Context, backup Backup) (outcome Outcome, _ error) {
	clusters, err := f.readStopped(ctx, backup, azureControllers)
	if err != nil {
		return outcome, err
	}
	if err := f.refuseBlocked(clusters); err != nil {
		return outcome, err
	}
	if err := each(clusters, f.refuseIncomplete); err != nil {
		return outcome, err
	}
	err = each(clusters, func(c cluster) error {
		if err := c.releaseCRDs(ctx); err != nil {
			return err
		}
		if c.found.Hub {
			deleted, err := c.deleteHubRecords(ctx)
			if err != nil {
				return err
			}
			outcome.did(c, "deleted %d records", deleted)
		}
		released, err := c.releaseObjects(ctx)
		outcome.did(c, "released the CRDs and %d objects", released)
		return err
	})
	return outcome, err
}

func (f Fleet) refuseIncomplete(c cluster) error {
	// Agents that still ran in another member would believe the emptied hub, and delete their load balancers.
	if members := c.found.members; len(members) > len(f.Members) {
		return fmt.Errorf("nothing was changed, because it has %d members (%s) and --member-contexts names %d; name them all",
			len(members), text.Few(members, 10), len(f.Members))
	}
	for _, crd := range c.found.CRDs {
		if crd.DeletionTimestamp != nil {
			return fmt.Errorf("nothing was changed, because CRD %s is being deleted; repeat this when it has gone", crd.Name)
		}
	}
	return nil
}

func (c cluster) releaseCRDs(ctx context.Context) error {
	for _, crd := range c.found.CRDs {
		if !isSharedKind(crd.Spec.Names.Kind) {
			continue
		}
		released := crd.DeepCopy()
		released.Labels = withKeysOf(released.Labels, nil, addOnLabels...)
		released.Labels[install.LabelManagedBy] = joinleave.InstallerName
		if err := c.Patch(ctx, released, client.MergeFrom(crd)); err != nil {
			return fmt.Errorf("CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

func (c cluster) releaseObjects(ctx context.Context) (count int, _ error) {
	for _, object := range c.found.Objects {
		if c.found.Hub && isHubRecord(object) {
			continue
		}
		// The old address and conditions would pass for fleetnet's. Traffic Manager's status still says what is in Azure.
		if slices.Contains(userKinds, object.GetKind()) {
			if err := c.setStatus(ctx, object, nil); err != nil {
				return count, err
			}
		}
		if err := c.edit(ctx, object, release); err != nil {
			return count, err
		}
		count++
	}
	return count, nil
}

// release leaves other controllers' finalizers and owners alone.
func release(object *unstructured.Unstructured) {
	dropAzureFinalizers(object)
	switch object.GetKind() {
	case kindMultiClusterService:
		object.SetLabels(withKeysOf(object.GetLabels(), nil, controllerLabels...))
	case kindServiceImport:
		if madeFor(object) != "" {
			ours := implicitimport.New(client.ObjectKeyFromObject(object))
			object.SetLabels(labels.Merge(object.GetLabels(), ours.Labels))
			object.SetAnnotations(labels.Merge(object.GetAnnotations(), ours.Annotations))
		}
		// Several MultiClusterServices can now share the import, so it must not be collected with the first.
		object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), isMultiClusterService))
	}
}
