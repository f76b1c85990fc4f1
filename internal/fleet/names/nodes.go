package names

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Companion names the NodePort Service that stands beside a Service whose nodes are exported.
func Companion(service types.NamespacedName) string {
	return generate("nodeport-"+service.Name, "companion", service.Namespace, service.Name)
}

// CompanionSlice names a companion's copy of one of the exported Service's slices. The address type counts because it cannot be changed.
func CompanionSlice(service types.NamespacedName, slice, addressType string) string {
	return generate("nodeport-"+slice, "companion-slice", service.Namespace, service.Name, slice, addressType)
}

// nodeSliceMark is in the name of no EndpointSlice, which may not have a colon.
const nodeSliceMark = ":nodes:"

// NodeSlice stands for the source of a record of nodes, where a record of pods has the name of an EndpointSlice.
func NodeSlice(service, addressType string, number int) string {
	return fmt.Sprintf("%s%s%s:%d", service, nodeSliceMark, strings.ToLower(addressType), number)
}

// IsNodeSlice reports whether NodeSlice made a name. Unlike a record's own field, the name survives a hub with older CRDs.
func IsNodeSlice(name string) bool { return strings.Contains(name, nodeSliceMark) }
