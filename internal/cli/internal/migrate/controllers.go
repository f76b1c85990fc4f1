package migrate

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
)

// controllers are the programs of one product.
type controllers struct {
	// programs are the values of manifests.LabelName.
	programs []string
	// isFleetnet says that they also carry fleetnet's manifests.LabelPartOf.
	isFleetnet bool
	remedy     string
}

var (
	azureControllers = controllers{
		programs: []string{"hub-net-controller-manager", "member-net-controller-manager", "mcs-controller-manager"},
		remedy:   "scale it to zero or, in a managed fleet, wait until Azure has removed it",
	}
	fleetnetAgents = controllers{programs: []string{"member-net", "mcs"}, isFleetnet: true, remedy: "uninstall its chart, or let it leave"}
	fleetnetHub    = controllers{
		programs: []string{"hub-net", "membership", "traffic-manager"}, isFleetnet: true, remedy: "uninstall its chart",
	}
)

func (p controllers) has(object client.Object) bool {
	if p.isFleetnet && object.GetLabels()[manifests.LabelPartOf] != manifests.Product {
		return false
	}
	// An add-on's Deployment need not have the chart's labels.
	return slices.Contains(p.programs, object.GetLabels()[manifests.LabelName]) || slices.Contains(p.programs, object.GetName())
}

// awaitStopped refuses controllers that are meant to run, and waits for pods that are ending.
func (f Fleet) awaitStopped(ctx context.Context, c cluster, products ...controllers) error {
	var deployments appsv1.DeploymentList
	if err := c.List(ctx, &deployments); err != nil {
		return err
	}
	for _, p := range products {
		for _, deployment := range deployments.Items {
			if p.has(&deployment) && deployment.DeletionTimestamp == nil && ptr.Deref(deployment.Spec.Replicas, 1) > 0 {
				return fmt.Errorf("nothing was changed, because Deployment %s still runs; %s", client.ObjectKeyFromObject(&deployment), p.remedy)
			}
		}
		if err := f.Progress.Wait(ctx, func() (string, error) { return p.runningPod(ctx, c) }); err != nil {
			return err
		}
	}
	return nil
}

func (p controllers) runningPod(ctx context.Context, c cluster) (string, error) {
	for _, program := range p.programs {
		var pods corev1.PodList
		if err := c.List(ctx, &pods, client.MatchingLabels{manifests.LabelName: program}); err != nil {
			return "", err
		}
		for _, pod := range pods.Items {
			if p.has(&pod) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				return fmt.Sprintf("pod %s in context %s to end", client.ObjectKeyFromObject(&pod), c.Context), nil
			}
		}
	}
	return "", nil
}

// readStopped is read for a step that rewrites what the controllers write. It reads again once their last pod has ended.
func (f Fleet) readStopped(ctx context.Context, backup Backup, products ...controllers) ([]cluster, error) {
	clusters, err := f.read(ctx, backup.mustCover)
	if err != nil {
		return nil, err
	}
	if err := backup.refusePart(clusters); err != nil {
		return nil, err
	}
	if err := each(clusters, func(c cluster) error { return f.awaitStopped(ctx, c, products...) }); err != nil {
		return nil, err
	}
	return f.read(ctx)
}
