package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/fleetnet/fleetnet/cloud/azure/internal/arm"
	"github.com/fleetnet/fleetnet/cloud/internal/plan"
	"github.com/fleetnet/fleetnet/internal/text"
	"github.com/fleetnet/fleetnet/internal/trafficmanager"
)

var _ trafficmanager.PublicIPFinder = (*Driver)(nil)

// FindPublicIP searches for the IP that the cluster's cloud provider gave a Service, for Traffic Manager.
// Unlike the driver's other methods, it waits for Azure.
func (d *Driver) FindPublicIP(ctx context.Context, resourceGroup string, address netip.Addr) (trafficmanager.PublicIPID, error) {
	var found plan.ID
	call := arm.Call{Doing: "finding the public IP of " + address.String(), Content: resourceGroup}
	err := d.calls.Do(ctx, call, func() (err error) {
		search := ipSearch{Driver: d, address: address}
		found, err = search.run(ctx, resourceGroup)
		return err
	})
	return trafficmanager.PublicIPID{Subscription: found.Subscription, ResourceGroup: found.Group, Name: found.Name}, err
}

// ipSearch goes on past a group that it cannot read, since that may be another cluster's.
type ipSearch struct {
	*Driver
	address  netip.Addr
	searched []plan.Scope
	// readErr is the first transient failure or, if there is none, the first refusal.
	readErr error
}

func (s *ipSearch) run(ctx context.Context, namedGroup string) (plan.ID, error) {
	first := plan.NewID(s.clusterGroup.Subscription, cmp.Or(namedGroup, s.clusterGroup.Group), "")
	if id, ok := s.searchGroup(ctx, first.Scope); ok {
		return id, nil
	}
	if namedGroup == "" {
		// The cloud provider puts IPs beside the nodes. On AKS that is another group than the cloud config of mcs names.
		home, err := s.getVNet(ctx, s.settings.home)
		s.note(err)
		for _, subnet := range home.subnets {
			for _, pool := range subnet.NodePools {
				if id, ok := s.searchGroup(ctx, pool.Scope); ok {
					return id, nil
				}
			}
		}
	}
	if s.readErr != nil {
		return plan.ID{}, s.readErr
	}
	var groups []string
	for _, scope := range s.searched {
		groups = append(groups, scope.Group)
	}
	return plan.ID{}, arm.Refusal(fmt.Sprintf("it is not in resource group %s; name its group in the Service's annotation %s",
		text.Few(groups, 5), trafficmanager.AnnotationResourceGroup))
}

func (s *ipSearch) searchGroup(ctx context.Context, scope plan.Scope) (plan.ID, bool) {
	if slices.Contains(s.searched, scope) {
		return plan.ID{}, false
	}
	s.searched = append(s.searched, scope)
	ips, err := s.listIPs(ctx, scope)
	s.note(err)
	for id, ip := range ips {
		if ip.Address == s.address {
			return id, true
		}
	}
	return plan.ID{}, false
}

func (s *ipSearch) note(err error) {
	if s.readErr == nil || arm.IsTransient(err) && !arm.IsTransient(s.readErr) {
		s.readErr = err
	}
}
