// Package migrate moves a fleet from Azure's fleet-networking to fleetnet, and back.
//
// Both products use the same kinds, and each deletes what it finds without a source. So a step that writes first looks at
// every cluster, and refuses unless it is safe in all of them. Every step can be repeated.
package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetnet/fleetnet/internal/cli/internal/kube"
)

// Fleet is the clusters that a step works on.
type Fleet struct {
	// Hub is that of Azure's fleet-networking. It is nil if the step is for members alone.
	Hub     *kube.Cluster
	Members []*kube.Cluster
	// DerivedNamespace has the derived Services of Azure's controllers, and AgentsNamespace has fleetnet's agents.
	DerivedNamespace, AgentsNamespace string
	// FreezeTrafficManager accepts that Traffic Manager's objects, and any for which fleetnet has no controller,
	// are no longer kept up to date.
	FreezeTrafficManager bool
	// Confirmed accepts the loss of addresses. Without it, CleanUp and Withdraw only say what they would delete.
	Confirmed bool
	Progress  kube.Progress
}

// cluster is a connection, and what was found through it when the step began.
type cluster struct {
	*kube.Cluster
	found *Snapshot
}

// Outcome is what a step did.
type Outcome struct {
	Done []string `json:"done,omitempty"`
	// Notes are what is left for the user to do.
	Notes []string `json:"notes,omitempty"`
}

func (o Outcome) String() string {
	return cmp.Or(strings.Join(slices.Concat(o.Done, o.Notes), "\n"), "Nothing to do") + "\n"
}

func (o *Outcome) did(c cluster, format string, args ...any) {
	o.Done = append(o.Done, c.Context+": "+fmt.Sprintf(format, args...))
}

func (o *Outcome) note(c cluster, format string, args ...any) {
	o.Notes = append(o.Notes, c.Context+": "+fmt.Sprintf(format, args...))
}

// read returns the clusters, the hub first. It refuses contexts that are mixed up, since a ServiceImport is a record to
// delete on the hub and a request to keep in a member. It then runs each of the checks on every cluster.
func (f Fleet) read(ctx context.Context, checks ...func(cluster) error) ([]cluster, error) {
	connections := f.Members
	if f.Hub != nil {
		connections = append([]*kube.Cluster{f.Hub}, f.Members...)
	}
	var clusters []cluster
	contextOf := map[types.UID]string{}
	for _, connection := range connections {
		if err := apiextensionsv1.AddToScheme(connection.Scheme()); err != nil {
			return nil, err
		}
		found, err := takeSnapshot(ctx, connection, f.DerivedNamespace)
		if err != nil {
			return nil, connection.Wrap(err)
		}
		found.Hub = connection == f.Hub
		switch other, repeated := contextOf[found.UID]; {
		case repeated:
			return nil, fmt.Errorf("contexts %s and %s are the same cluster; name each cluster once", other, found.Context)
		case found.Hub && len(found.members) == 0:
			return nil, fmt.Errorf("context %s is not the hub: no networking agent has reported to it; check --hub-context", found.Context)
		case !found.Hub && len(found.members) > 0 && !found.hasFleetnet(): // fleetnet's hub may be one of the members.
			return nil, fmt.Errorf("context %s is a hub; name it with --hub-context", found.Context)
		}
		contextOf[found.UID] = found.Context
		clusters = append(clusters, cluster{connection, found})
	}
	for _, check := range checks {
		if err := each(clusters, check); err != nil {
			return nil, err
		}
	}
	return clusters, nil
}

// each stops at the first cluster that fails.
func each(clusters []cluster, do func(cluster) error) error {
	for _, c := range clusters {
		if err := do(c); err != nil {
			return c.Wrap(err)
		}
	}
	return nil
}
