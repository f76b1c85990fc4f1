package fillservice

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/kube"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

const orGivePorts = "; to create the Service all the same, give its ports with --port"

// learn returns the fleet service's type and ports, from the first source that has them.
func (c *Command) learn(ctx context.Context) (netv1alpha1.ServiceProperties, error) {
	if len(c.Ports) > 0 {
		return netv1alpha1.ServiceProperties{Ports: c.Ports}, nil
	}
	if properties, found, err := c.readDerived(ctx); found || err != nil {
		return properties, err
	}
	switch {
	case c.Hub != nil:
		return c.readHub(ctx)
	case c.DryRun:
		return netv1alpha1.ServiceProperties{}, fmt.Errorf(
			"this cluster does not import %s yet, so a dry run cannot tell its ports; add --hub-context or --port", c.Import)
	}
	return c.askThroughMember(ctx)
}

func (c *Command) readDerived(ctx context.Context) (_ netv1alpha1.ServiceProperties, found bool, _ error) {
	derived := &corev1.Service{}
	found, err := c.Member.Find(ctx, c.Import.Namespace, names.DerivedService(c.Import), derived)
	return propertiesOf(derived), found, err
}

func (c *Command) readHub(ctx context.Context) (properties netv1alpha1.ServiceProperties, _ error) {
	hub, err := observed.ReadHub(ctx, c.Hub, observed.Scope(c.Import))
	if err != nil {
		return properties, err
	}
	if properties = hub.Service(c.Import).Merged(); properties.Type == "" {
		err = fmt.Errorf("no cluster exports %s%s", c.Import, orGivePorts)
	}
	return properties, err
}

// askThroughMember imports the service with a ServiceImport, for a user who has no access to the hub.
func (c *Command) askThroughMember(ctx context.Context) (properties netv1alpha1.ServiceProperties, _ error) {
	request := &netv1alpha1.ServiceImport{ObjectMeta: metav1.ObjectMeta{Namespace: c.Import.Namespace, Name: c.Import.Name}}
	if err := c.Member.Create(ctx, request); err == nil {
		c.temporary = request.DeepCopy()
	} else if client.IgnoreAlreadyExists(err) != nil {
		return properties, fmt.Errorf("asking for the ports of %s: %w%s", c.Import, err, orGivePorts)
	}
	err := c.Progress.Wait(ctx, func() (awaited string, err error) {
		var found bool
		if properties, found, err = c.readDerived(ctx); found || err != nil {
			return "", err
		}
		if err := c.Member.Get(ctx, c.Import, request); err != nil {
			return "", err
		}
		ready := meta.FindStatusCondition(request.Status.Conditions, netv1alpha1.ConditionReady)
		if ready != nil && ready.Status == metav1.ConditionFalse && ready.Reason != netv1alpha1.ReasonPending {
			return "", errors.New(ready.Message + orGivePorts)
		}
		return "the hub to name the ports of " + c.Import.String(), nil
	})
	return properties, err
}

// cleanUp deletes the ServiceImport that askThroughMember made, if it made one. The annotation asks for the import from now on.
func (c *Command) cleanUp(ctx context.Context) {
	if c.temporary == nil {
		return
	}
	ctx, cancel := kube.ForCleanUp(ctx)
	defer cancel()
	if err := c.Member.Delete(ctx, c.temporary, client.Preconditions{UID: &c.temporary.UID}); client.IgnoreNotFound(err) != nil {
		c.Progress("Warning: ServiceImport %s was made only to learn the ports, and could not be deleted: %v", c.Import, err)
	}
}
