// Package fillservice has a Service filled with a fleet service's endpoints. It annotates the Service, or creates it.
package fillservice

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/kube"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
)

// problemGrace outlasts the problems that show while an import's answer and its slices are on their way.
const problemGrace = time.Second

// Request is what the user asks for.
type Request struct {
	Import types.NamespacedName
	// Name is the Service's, in the import's namespace.
	Name string
	// Clusters is nil to leave that annotation as it is, and empty to remove it.
	Clusters *[]string
	// Ports and Headless are the fleet service's unless they are set.
	Ports    []netv1alpha1.ServicePort
	Headless *bool

	DryRun, Wait bool
}

// Command is one run of import.
type Command struct {
	Request

	Member *kube.Cluster
	// Hub may be nil.
	Hub             *kube.Cluster
	SystemNamespace string
	Progress        kube.Progress

	temporary *netv1alpha1.ServiceImport
}

// Outcome is the Service, and what member-net has made of it.
type Outcome struct {
	Service *corev1.Service
	Created bool
	// Fill is nil unless the command has waited.
	Fill *observed.Fill
}

// Run leaves the Service in place if the wait fails.
func (c *Command) Run(ctx context.Context) (Outcome, error) {
	defer c.cleanUp(ctx)
	member, err := c.readMember(ctx)
	switch {
	case err != nil:
		return Outcome{}, err
	case !member.Installed:
		return Outcome{}, fmt.Errorf("fleetnet is not installed in context %s; join it to a fleet first", c.Member.Context)
	case member.NamespaceAbsent:
		return Outcome{}, fmt.Errorf("context %s has no namespace %s; create it, or choose one with -n", c.Member.Context, c.Import.Namespace)
	}
	outcome, err := c.write(ctx)
	if err != nil || c.DryRun || !c.Wait {
		return outcome, err
	}
	if outcome.Fill, err = c.await(ctx); err != nil {
		err = fmt.Errorf("%w; the Service keeps the annotation, and this shows more: kubectl fleetnet explain %s -n %s",
			err, c.Name, c.Import.Namespace)
	}
	return outcome, err
}

func (c *Command) key() types.NamespacedName {
	return types.NamespacedName{Namespace: c.Import.Namespace, Name: c.Name}
}

func (c *Command) readMember(ctx context.Context) (*observed.Member, error) {
	return observed.ReadMember(ctx, c.Member, c.SystemNamespace, observed.Scope{Namespace: c.Import.Namespace})
}

func (c *Command) write(ctx context.Context) (Outcome, error) {
	service := &corev1.Service{}
	exists, err := c.Member.Find(ctx, c.Import.Namespace, c.Name, service)
	switch {
	case err != nil:
		return Outcome{}, err
	case !exists:
		return c.create(ctx)
	}
	if err := c.refuse(service); err != nil {
		return Outcome{}, fmt.Errorf("there is a Service %s, but %w", c.key(), err)
	}
	patch := client.MergeFrom(service.DeepCopy())
	if c.annotate(service); !c.DryRun {
		err = c.Member.Patch(ctx, service, patch)
	}
	return Outcome{Service: service}, err
}

func (c *Command) create(ctx context.Context) (Outcome, error) {
	properties, err := c.learn(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if c.Headless != nil {
		if properties.Type = netv1alpha1.ClusterSetIP; *c.Headless {
			properties.Type = netv1alpha1.Headless
		}
	}
	service := newService(c.key(), properties)
	if c.annotate(service); !c.DryRun {
		err = c.Member.Create(ctx, service)
	}
	return Outcome{Service: service, Created: true}, err
}

// await returns once the Service follows its import, or has a problem that lasts.
func (c *Command) await(ctx context.Context) (fill *observed.Fill, _ error) {
	var troubledSince time.Time
	err := c.Progress.Wait(ctx, func() (string, error) {
		member, err := c.readMember(ctx)
		if err != nil {
			return "", err
		}
		fill = member.Service(c.key()).Fill
		switch {
		case fill == nil:
			return "", fmt.Errorf("someone has deleted Service %s, or its annotation", c.key())
		case member.Net.Down():
			return observed.MemberNet + " to run", nil
		case !fill.Answered():
			return whyUnanswered(member.Service(c.key()).FailedWrite), nil
		case len(fill.Status.Problems) > 0:
			if troubledSince = cmp.Or(troubledSince, time.Now()); time.Since(troubledSince) >= problemGrace {
				return "", nil
			}
		case c.follows(fill, member.Service(c.Import)):
			return "", nil
		}
		return "the hub's answer", nil
	})
	return fill, err
}

// whyUnanswered says what is awaited. A failed write is known only from an event and may be over, so it does not end the wait.
func whyUnanswered(failedWrite string) string {
	if failedWrite != "" {
		return observed.MemberNet + " to write for the Service; its last failed write: " + failedWrite
	}
	return observed.MemberNet + " to see the annotation; if this lasts, it may be too old to fill a Service"
}

// follows reports whether a status without problems rests on the hub's answer. Until that comes, no port has a match.
func (c *Command) follows(fill *observed.Fill, imported observed.MemberService) bool {
	isAnswered := imported.Import != nil && len(imported.Import.Exporters) > 0
	return isAnswered && fill.Status.Import == c.Import.Name && len(fill.Status.Ports) == len(fill.Service.Spec.Ports)
}
