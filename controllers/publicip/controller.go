// Package publicip tells the hub which public IP in Azure an exported Service has, for Traffic Manager.
// It runs in mcs, because member-net has no Azure credentials, and does nothing for an export until the hub asks.
package publicip

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cloudcall"
	"github.com/fleetnet/fleetnet/internal/fleet/hublink"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
	"github.com/fleetnet/fleetnet/internal/kube/store"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

const (
	// recheckPeriod is for an IP that has been found. Its ID changes only if someone moves it to another resource group.
	recheckPeriod = 10 * time.Minute
	// searchTimeout leaves a reconcile the time to report that Azure does not answer.
	searchTimeout = 45 * time.Second
)

type record = netv1alpha1.InternalServiceExport

// Reporter is the controller. Give its Attach to the link, and then call Setup.
type Reporter struct {
	// Finder is nil if mcs has no cloud config.
	Finder tm.PublicIPFinder

	link  *hublink.Link
	queue *loop.Loop[types.NamespacedName]
	hub   atomic.Pointer[hub]
}

// hub is the member's exports on the hub, during one session.
type hub struct {
	session    *hublink.Session
	exports    *store.Store[*record]
	subscribed sync.Once
}

// Attach is the link's hook for a new session.
func (r *Reporter) Attach(session *hublink.Session) error {
	exports, err := hublink.Watch(session, &record{}, &netv1alpha1.InternalServiceExportList{})
	if err == nil {
		r.hub.Store(&hub{session: session, exports: exports})
	}
	return err
}

// Setup adds the controller to the manager.
func (r *Reporter) Setup(mgr manager.Manager, link *hublink.Link) (err error) {
	r.link = link
	if r.queue, err = loop.New(mgr, "publicip", r); err != nil {
		return err
	}
	link.Subscribe(func() {
		if hub := r.connected(); hub != nil {
			hub.subscribed.Do(func() {
				hub.exports.Subscribe(r.exportChanged)
				r.queue.Resync()
			})
		}
	})
	return nil
}

func (r *Reporter) connected() *hub {
	if hub := r.hub.Load(); hub != nil && hub.session == r.link.Session() {
		return hub
	}
	return nil
}

// exportChanged passes over a record whose report still fits, since a search costs reads from Azure.
func (r *Reporter) exportChanged(_, current *record) {
	if current == nil {
		return
	}
	_, wanted := addressToFind(current)
	_, annotated := current.Annotations[netv1alpha1.AnnotationPublicIP]
	if wanted && tm.ReportOf(current) == (tm.Report{}) || !wanted && annotated {
		r.queue.Add(current.Spec.ServiceReference.Namespace, client.ObjectKeyFromObject(current))
	}
}

func addressToFind(export *record) (netip.Addr, bool) {
	address, isPublic := tm.PublicAddress(export)
	return address, isPublic && tm.FrontendRequested(export)
}

// Keys implements loop.Reconciler.
func (r *Reporter) Keys() []types.NamespacedName {
	if hub := r.connected(); hub != nil {
		return hub.exports.Keys()
	}
	return nil
}

// Reconcile implements loop.Reconciler.
func (r *Reporter) Reconcile(ctx context.Context, key types.NamespacedName) error {
	hub := r.connected()
	if hub == nil {
		return nil
	}
	export := hub.exports.Get(key)
	if export == nil {
		return nil
	}
	changed := export.DeepCopy()
	delete(changed.Annotations, netv1alpha1.AnnotationPublicIP)
	if address, wanted := addressToFind(export); wanted {
		report, again := r.find(ctx, export, address)
		if r.queue.AddAfter(again, key); report != (tm.Report{}) {
			metav1.SetMetaDataAnnotation(&changed.ObjectMeta, netv1alpha1.AnnotationPublicIP, report.Encode())
		}
	}
	if changed.Annotations[netv1alpha1.AnnotationPublicIP] == export.Annotations[netv1alpha1.AnnotationPublicIP] {
		return nil
	}
	return hub.exports.Update(ctx, changed)
}

// find returns the report, which is empty while there is nothing to say, and when to look again.
func (r *Reporter) find(ctx context.Context, export *record, address netip.Addr) (_ tm.Report, again time.Duration) {
	last, report := tm.ReportOf(export), tm.Report{Frontend: export.Spec.Frontend}
	if r.Finder == nil {
		report.Problem = "its mcs has no cloud config, and so cannot find the Service's public IP in Azure; give it one"
		return report, recheckPeriod
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	id, err := r.Finder.FindPublicIP(ctx, report.Frontend.ResourceGroup, address)
	failure := cloudcall.FailureOf(err)
	switch {
	case failure == nil:
		report.ID = id.String()
		return report, recheckPeriod
	case last.ID != "" || !failure.Persistent:
		// The hub checks the ID in Azure itself, and says so if it no longer holds.
		report = last
	default:
		report.Problem = "in its mcs, " + failure.Message
	}
	return report, max(time.Until(failure.RetryAt), 100*time.Millisecond)
}
