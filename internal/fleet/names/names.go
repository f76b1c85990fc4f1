// Package names generates the names of the objects that fleetnet writes. They
// are stored in clusters, so they must never change.
package names

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

// hashLength gives 100 bits, too many to search for another object's name.
const hashLength = 20

// The tags on our Azure resources. Package cloud says what they hold.
const (
	TagCluster = "fleetnet-cluster"
	TagMember  = "fleetnet-member"
	TagService = "fleetnet-service"
)

// The annotations by which a Service tells Azure's cloud provider who may call its load balancer.
const (
	AzureInternal      = "service.beta.kubernetes.io/azure-load-balancer-internal"
	AzureAllowedRanges = "service.beta.kubernetes.io/azure-allowed-ip-ranges"
	AzureServiceTags   = "service.beta.kubernetes.io/azure-allowed-service-tags"
)

// SourceAnnotations each list the sources that a load balancer admits.
var SourceAnnotations = []string{corev1.AnnotationLoadBalancerSourceRangesKey, AzureAllowedRanges, AzureServiceTags}

// MemberNamespace is a member's namespace on the hub.
func MemberNamespace(member string) string {
	return netv1alpha1.MemberNamespacePrefix + member
}

// Member returns the member whose hub namespace this is.
func Member(namespace string) (string, bool) {
	return strings.CutPrefix(namespace, netv1alpha1.MemberNamespacePrefix)
}

// Record names the hub record that stands for a member's object: the export or
// request of a service, or the export of a slice.
func Record(object types.NamespacedName) string {
	return generate(object.Namespace+"-"+object.Name, "record", object.Namespace, object.Name)
}

// Offer names the hub's offer of a service.
func Offer(service types.NamespacedName) string {
	return generate("offer-"+service.Namespace+"-"+service.Name, "offer", service.Namespace, service.Name)
}

// SliceImport names the EndpointSliceImports made from a member's EndpointSliceExport.
func SliceImport(member, export string) string {
	readable := export[:max(strings.LastIndexByte(export, '-'), 0)]
	return generate(member+"-"+readable, "slice-import", member, export)
}

// DerivedPrefix begins the name of every derived Service.
const DerivedPrefix = "derived-"

// DerivedService names the Service that carries an import, in the same namespace.
func DerivedService(service types.NamespacedName) string {
	return generate(DerivedPrefix+service.Name, "derived", service.Namespace, service.Name)
}

// HiddenService is the service-name label of imported slices that get no calls. No Service has
// the name. Without the label, CoreDNS would give no reply to a reverse lookup of their pods.
func HiddenService(service types.NamespacedName) string {
	return generate("hidden-"+service.Name, "hidden", service.Namespace, service.Name)
}

// ImportedSlice names the local copy of an EndpointSliceImport. The address
// type counts because it cannot be changed. So does the role, because
// kube-proxy does not notice a slice losing its service-name label.
func ImportedSlice(service, member, sliceImport, addressType string, role netv1alpha1.Traffic) string {
	return generate(service+"-"+member, "slice", service, member, sliceImport, addressType, string(role))
}

// FillSlice names the copy of an EndpointSliceImport that fills a user's Service.
// It begins with the Service's whole name, without which ingress-nginx skips a slice.
func FillSlice(service types.NamespacedName, member, sliceImport, addressType string) string {
	return service.Name + fillInfix + generate(member, "fill", service.Namespace, service.Name, member, sliceImport, addressType)
}

// FillStatus names the empty slice that holds the status of a user's Service.
func FillStatus(service types.NamespacedName) string {
	return service.Name + fillInfix + generate("status", "fill-status", service.Namespace, service.Name)
}

// IsFillSlice reports whether a slice's name has the form of those that are made for a user's Service.
func IsFillSlice(slice, service string) bool { return strings.HasPrefix(slice, service+fillInfix) }

const fillInfix = "-fleet-"

// generate returns a DNS label: as much of readable as fits, then a hash of identity.
func generate(readable string, identity ...string) string {
	hash := sha256.New()
	for _, part := range identity {
		// The length keeps ("a-b", "c") apart from ("a", "b-c").
		_, _ = fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	suffix := strings.ToLower(base32.StdEncoding.EncodeToString(hash.Sum(nil))[:hashLength])

	readable = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, readable)
	readable = readable[:min(len(readable), validation.DNS1123LabelMaxLength-hashLength-1)]
	return strings.TrimLeft(strings.TrimRight(readable, "-")+"-"+suffix, "-")
}
