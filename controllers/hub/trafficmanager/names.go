package trafficmanager

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
)

// But for tagOwner, the names in this file are those of Azure's fleet-networking, so that either can take over from the other.

const (
	namePrefix = "fleet-"
	// tagProfile holds the object's namespace/name. It finds the profile after the object has been made again, with a new UID.
	tagProfile = "networking.fleet.azure.com.trafficManagerProfile"
	// tagOwner holds the UID of the object that has so taken a profile over. Any former owner then stands down.
	tagOwner = "fleetnet-owner"
	// finalizerMetrics is only ever removed: Azure's controllers put it on both kinds.
	finalizerMetrics = "networking.fleet.azure.com/metrics-cleanup"
)

func profileName(p *netv1beta1.TrafficManagerProfile) string { return namePrefix + string(p.UID) }

func relativeDNSName(p *netv1beta1.TrafficManagerProfile) string { return p.Namespace + "-" + p.Name }

// endpointName is the parts of fleet-UID#SERVICE#CLUSTER.
type endpointName struct {
	backend          types.UID
	service, cluster string
}

func (n endpointName) String() string {
	return namePrefix + string(n.backend) + "#" + n.service + "#" + n.cluster
}

// parseEndpointName reports false for an endpoint that no backend made.
func parseEndpointName(name string) (endpointName, bool) {
	rest, hasPrefix := strings.CutPrefix(name, namePrefix)
	uid, rest, hasUID := strings.Cut(rest, "#")
	service, cluster, _ := strings.Cut(rest, "#")
	return endpointName{types.UID(uid), service, cluster}, hasPrefix && hasUID
}
