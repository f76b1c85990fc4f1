package trafficmanager

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// claim is what the hub and Azure have of one cluster's part in one backend.
type claim struct {
	cluster string
	service types.NamespacedName
	// name is the endpoint's. existing is that endpoint as the pass found it, or nil.
	name     string
	existing *tm.Endpoint
	// last is what the backend's status says of the endpoint, if anything.
	last netv1beta1.TrafficManagerEndpoint
	// backendOff is true if the backend's weight is 0.
	backendOff bool

	// known is true if the cluster has a hub namespace. The rest is empty if it has none.
	known, drained, stale bool
	// A leaving member has been told to leave. A dropped one only has its hub namespace deleted,
	// and a detached one its InternalMemberCluster. The old hub does both to the members of a fleet that has moved.
	leaving, dropped, detached bool
	// published is true if the member has told this hub whether it exports the service.
	published   bool
	groups      allowedGroups
	record      *exportRecord
	hasReadyPod bool
	// requestFailure is why the hub cannot ask the member for the frontend.
	requestFailure string
}

// ownerOf returns the backend, of a profile's, that an endpoint belongs to. They must be sorted by age.
// The oldest backend for a service inherits the endpoints that objects on a former hub made for it.
// Those keep their names: to replace one, it would have to be deleted first.
func ownerOf(endpoint tm.Endpoint, backends []*backend) *backend {
	name, ok := parseEndpointName(endpoint.Name)
	if !ok || endpoint.PublicIP == "" {
		return nil
	}
	var heir *backend
	for _, b := range slices.Backward(backends) {
		if b.UID == name.backend {
			return b
		}
		if b.Spec.Backend.Name == name.service {
			heir = b
		}
	}
	return heir
}

func weightOf(b *backend) int64 {
	if b.DeletionTimestamp != nil {
		return 0
	}
	return ptr.Deref(b.Spec.Weight, 1)
}

// candidatesOf judges each cluster that exports a backend's service, or has one of its endpoints.
func (p *pass) candidatesOf(ctx context.Context, b *backend, owned []tm.Endpoint) (candidates []*candidate) {
	service, claims := serviceOf(b), map[string]claim{}
	for _, endpoint := range owned {
		name, _ := parseEndpointName(endpoint.Name)
		c := claim{cluster: name.cluster, service: service, name: endpoint.Name, existing: &endpoint}
		_, isRepeat := claims[name.cluster]
		if isRepeat || name.service != service.Name || b.DeletionTimestamp != nil {
			candidates = append(candidates, &candidate{claim: c, verdict: verdict{action: remove}})
		} else {
			claims[name.cluster] = c
		}
	}
	for _, record := range p.exports.Find(records.ExportsByService, service.String()) {
		cluster, isMembers := names.Member(record.Namespace)
		if _, hasEndpoint := claims[cluster]; isMembers && !hasEndpoint && weightOf(b) > 0 {
			claims[cluster] = claim{cluster: cluster, service: service, name: endpointName{b.UID, service.Name, cluster}.String()}
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(claims)) {
		c := claims[cluster]
		c.backendOff = weightOf(b) == 0
		if i := slices.IndexFunc(b.Status.Endpoints, func(e netv1beta1.TrafficManagerEndpoint) bool { return e.Name == c.name }); i >= 0 {
			c.last = b.Status.Endpoints[i]
		}
		candidates = append(candidates, p.judge(ctx, b, c))
	}
	return candidates
}

// judge asks the API server itself before it lets an endpoint go or gives it a target, since watches of different kinds keep no order.
func (p *pass) judge(ctx context.Context, b *backend, c claim) *candidate {
	readIP := func(id tm.PublicIPID, address netip.Addr) (*tm.PublicIP, *finding) { return p.readIP(ctx, id, address) }
	p.addMember(&c)
	p.addExport(&c)
	v := c.judge(readIP)
	mayGo := c.existing != nil && (v.action == remove || v.action == retire)
	if !mayGo && !c.getsNewTarget(v) {
		return &candidate{claim: c, verdict: v}
	}
	if err := p.confirm(ctx, b, c); err != nil {
		unconfirmed := kept(p.failed(err))
		if mustNotServe := c.backendOff || v.canWait && !c.existing.Enabled; mustNotServe {
			unconfirmed.action, unconfirmed.canWait = park, v.canWait
		}
		return &candidate{claim: c, verdict: unconfirmed}
	}
	p.addExport(&c)
	return &candidate{claim: c, verdict: c.judge(readIP)}
}

func (p *pass) addMember(c *claim) {
	namespace := p.members.Namespaces.Get(types.NamespacedName{Name: names.MemberNamespace(c.cluster)})
	member, known := p.members.ByNamespace(names.MemberNamespace(c.cluster))
	if !known || namespace == nil {
		return
	}
	c.known, c.drained = true, member.Draining
	c.groups = p.defaultGroups.of(c.cluster, allowedGroupsOf(namespace, p.azure.Subscription()), p.azure.Subscription())
	_, c.leaving = namespace.Annotations[netv1alpha1.AnnotationLeaving]
	c.dropped, c.detached = namespace.DeletionTimestamp != nil, member.Membership == nil
	if !c.detached {
		c.leaving = c.leaving || member.Membership.Spec.State == clusterv1beta1.ClusterStateLeave
		c.stale = hubrecovery.ViewOf(member.Membership).Stale
	}
	unpublished := member.Attempted.Unpublished
	isException := unpublished.Has(c.service, hubrecovery.Export) || unpublished.Has(c.service, hubrecovery.OldExport)
	c.published = member.PublicationID != "" && !member.Attempted.Truncated && !isException
}

func (p *pass) addExport(c *claim) {
	namespace := names.MemberNamespace(c.cluster)
	c.record = p.exportOf(c.cluster, c.service)
	c.hasReadyPod = slices.ContainsFunc(p.slices.Find(records.SliceExportsByService, c.service.String()), func(slice *sliceRecord) bool {
		return slice.Namespace == namespace && hasReadyEndpoint(slice)
	})
	for _, write := range p.failingRequests.Lasting(c.service) {
		if write.Object.Namespace == namespace {
			c.requestFailure = write.Cause
		}
	}
}

// confirm returns nil once the cache has all of a member's exports, and the hub is still the one that the claim was read from.
func (p *pass) confirm(ctx context.Context, b *backend, c claim) error {
	namespace := names.MemberNamespace(c.cluster)
	if err := p.exports.CatchUp(ctx, namespace); err != nil {
		return err
	}
	known, err := p.members.Namespaces.Exists(ctx, types.NamespacedName{Name: namespace})
	if err != nil {
		return err
	}
	live := &backend{}
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(b), live); err != nil {
		return err
	}
	if known != c.known || live.UID != b.UID {
		return fmt.Errorf("the hub has changed meanwhile: %w", context.Canceled)
	}
	return nil
}

func (p *pass) readIP(ctx context.Context, id tm.PublicIPID, address netip.Addr) (*tm.PublicIP, *finding) {
	if cached, ok := p.fitIPs.Get(id); ok && cached.(*tm.PublicIP).Address == address {
		return cached.(*tm.PublicIP), nil
	}
	ip, err := p.azure.GetPublicIP(ctx, id)
	if err != nil {
		return nil, p.failed(err)
	}
	if ip != nil && ip.Address == address && ip.HasDNSLabel {
		p.fitIPs.Set(id, ip, p.resync)
	}
	return ip, nil
}
