package azure

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/cloud/azure/internal/arm"
	"github.com/fleetnet/fleetnet/cloud/internal/plan"
)

// nodePool is a plan.NodePool as Azure shows it.
type nodePool struct {
	plan.Observed
	interfaces map[plan.VNetAddress]plan.Interface
}

// nodePoolsOf returns the pools that a subnet's IP configurations belong to. A subnet lists only their IDs.
func nodePoolsOf(configurations []*armnetwork.IPConfiguration) (pools []plan.ID) {
	for _, configuration := range configurations {
		text := strings.ToLower(value(configuration.ID))
		id := parseID(text)
		switch {
		case strings.Contains(text, "/providers/microsoft.compute/virtualmachinescalesets/"):
		case strings.Contains(text, "/providers/microsoft.network/networkinterfaces/"):
			id.Name = ""
		default:
			continue
		}
		if !slices.Contains(pools, id) {
			pools = append(pools, id)
		}
	}
	return pools
}

func (d *Driver) getNodePool(ctx context.Context, id plan.ID) (nodePool, error) {
	client, pool := d.clients.Of(id.Subscription).NewInterfacesClient(), nodePool{interfaces: map[plan.VNetAddress]plan.Interface{}}
	if id.Name == "" {
		return pool, arm.Collect(ctx, client.NewListPager(id.Group, nil), func(page armnetwork.InterfacesClientListResponse) {
			pool.add(page.Value)
		})
	}
	pager := client.NewListVirtualMachineScaleSetNetworkInterfacesPager(id.Group, id.Name, nil)
	return pool, arm.Collect(ctx, pager, func(page armnetwork.InterfacesClientListVirtualMachineScaleSetNetworkInterfacesResponse) {
		pool.add(page.Value)
	})
}

func (n nodePool) add(interfaces []*armnetwork.Interface) {
	for _, raw := range interfaces {
		properties := value(raw.Properties)
		read := plan.Interface{SecurityGroup: parseID(value(value(properties.NetworkSecurityGroup).ID))}
		var addresses []netip.Addr
		var vnet plan.ID
		ipv4 := 0
		for _, configuration := range properties.IPConfigurations {
			c := value(configuration.Properties)
			address, err := netip.ParseAddr(value(c.PrivateIPAddress))
			if err != nil {
				continue
			}
			// All of an interface's addresses lie in one subnet.
			if addresses = append(addresses, address); len(addresses) == 1 {
				vnet, read.Subnet = parseID(value(value(c.Subnet).ID)), childName(value(c.Subnet).ID)
			}
			if address.Is4() {
				ipv4++
			}
		}
		read.HoldsPods = ipv4 > 1
		for _, address := range addresses {
			n.interfaces[plan.VNetAddress{VNet: vnet, Address: address}] = read
		}
	}
}

func (s *syncer) nodePool(id plan.ID) *resourceCache[nodePool] {
	return cacheOf(s.nodePools, "the network interfaces of", id, s.getNodePool)
}

// nodePoolsAround returns the pools that may run the given pods. Its only error is cloud.ErrPending.
func (s *syncer) nodePoolsAround(vnets []plan.VNet, pods []netip.Addr) (_ map[plan.ID]plan.NodePool, pending error) {
	around := ids{}
	for _, vnet := range vnets {
		for _, address := range pods {
			around.Insert(vnet.NodePoolsAround(address)...)
		}
	}
	pools := map[plan.ID]plan.NodePool{}
	for id := range around {
		r := s.nodePool(id)
		err := r.refresh(s, s.resync)
		if errors.Is(err, cloud.ErrPending) {
			pending = err
		}
		pools[id] = plan.NodePool{Interfaces: r.items[id].interfaces, ReadError: err}
	}
	return pools, pending
}

// allNodeGroups returns the security groups of every interface in the VNets. It skips pools that the
// identity may not read, since it has written no rule for those.
func (s *syncer) allNodeGroups(vnets []plan.VNet, maxAge time.Duration) (groups ids, err error) {
	groups = ids{}
	for _, vnet := range vnets {
		for id := range poolsIn(vnet.Subnets) {
			r := s.nodePool(id)
			readErr := r.refresh(s, maxAge)
			if f, failed := errors.AsType[*arm.Failure](readErr); !failed || f.Transient {
				err = worst(err, readErr)
			}
			for address, read := range r.items[id].interfaces {
				if address.VNet == vnet.ID {
					groups.Insert(read.SecurityGroup)
				}
			}
		}
	}
	return groups.Delete(plan.ID{}), err
}

func poolsIn(subnets []plan.Subnet) ids {
	pools := ids{}
	for _, subnet := range subnets {
		pools.Insert(subnet.NodePools...)
	}
	return pools
}

// livePools returns the node pools that the last read of some VNet shows.
func (d *Driver) livePools() ids {
	pools := ids{}
	for id, r := range d.vnets {
		pools = pools.Union(poolsIn(r.items[id].subnets))
	}
	return pools
}

// vanished reports whether Azure refuses to show a security group, and no subnet or node has it any more. A
// cluster's node resource group goes with our role on it, so the answer for its groups is 403 and not 404.
func (s *syncer) vanished(group plan.ID, r *resourceCache[securityGroup]) bool {
	if f := r.PersistentFailure(s.now); f == nil || f.Transient {
		return false
	}
	for id, vnet := range s.vnets {
		if groupsOf(plan.VNet{Subnets: vnet.items[id].subnets}).Has(group) {
			return false
		}
	}
	for id := range s.livePools() {
		if pool := s.nodePools[id]; pool != nil {
			for _, read := range pool.items[id].interfaces {
				if read.SecurityGroup == group {
					return false
				}
			}
		}
	}
	return true
}
