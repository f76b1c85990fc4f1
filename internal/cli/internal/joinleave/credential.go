package joinleave

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/fleet/hubtoken"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

// heldBackGrace lets membership take back an objection that this join has just dealt with.
const heldBackGrace = 3 * time.Second

// awaitCredential returns the data of a Secret whose token the hub accepts, and which has the address that was asked for.
func (c Clusters) awaitCredential(ctx context.Context, plan *Plan) (data map[string][]byte, err error) {
	began := time.Now()
	err = c.Progress.Wait(ctx, func() (string, error) {
		namespace, secret := &corev1.Namespace{}, &corev1.Secret{}
		if err := c.Hub.Get(ctx, client.ObjectKey{Name: names.MemberNamespace(plan.name)}, namespace); err != nil {
			return "", err
		}
		why := namespace.Annotations[memberstatus.AnnotationHeldBack]
		if why != "" && time.Since(began) > heldBackGrace {
			return "", heldBack(plan.name, why)
		}
		found, err := c.Hub.Find(ctx, namespace.Name, manifests.CredentialSecret, secret)
		if data = secret.Data; found && why == "" && leadsTo(data[hubtoken.KeyKubeconfig], plan.hubServer) {
			var accepted bool
			if accepted, err = c.hubAccepts(ctx, string(data[hubtoken.KeyToken])); accepted {
				return "", nil
			}
		}
		return "the hub to issue a credential" + c.hubTrouble(ctx, plan), err
	})
	return data, err
}

// leadsTo reports whether a kubeconfig names the server. Any does if that is empty.
func leadsTo(kubeconfig []byte, server string) bool {
	if config, err := clientcmd.Load(kubeconfig); err == nil {
		for _, cluster := range config.Clusters {
			if cluster.Server == server {
				return true
			}
		}
	}
	return server == ""
}

func heldBack(name, why string) error {
	remedy := "Repeat join once that is mended"
	if strings.Contains(why, manifests.AddressConfigMap) {
		remedy = "Repeat join with the right --hub-server"
	} else if strings.Contains(why, netv1alpha1.AnnotationPodRanges) {
		remedy = "Repeat join with the right --pod-ranges or --default-endpoints"
	} else if strings.Contains(why, netv1alpha1.AnnotationNodeRanges) {
		remedy = "Repeat join with the right --node-ranges"
	}
	return fmt.Errorf("the hub holds %s back: %s. %s", name, why, remedy)
}

// hubAccepts keeps a token that has expired, or was revoked a moment ago, from being copied.
func (c Clusters) hubAccepts(ctx context.Context, token string) (bool, error) {
	if token == "" {
		return false, nil
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	err := c.Hub.Create(ctx, review)
	if apierrors.IsForbidden(err) {
		parsed, err := hubtoken.Parse(token)
		return err == nil && c.Hub.Now().Before(parsed.Expires), nil
	}
	return review.Status.Authenticated, err
}

func (c Clusters) credential() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: manifests.CredentialSecret}}
}

// storeCredential does not use the installer: member-net renews the Secret, and an administrator may have made it.
func (c Clusters) storeCredential(ctx context.Context, to client.Client, data map[string][]byte) (controllerutil.OperationResult, error) {
	secret := c.credential()
	return controllerutil.CreateOrPatch(ctx, to, secret, func() error {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		// One hub's recovery token must never be sent to another.
		if !bytes.Equal(secret.Data[hubtoken.KeyKubeconfig], data[hubtoken.KeyKubeconfig]) {
			delete(secret.Data, hubtoken.KeyRecovery)
		}
		maps.Copy(secret.Data, data)
		return nil
	})
}

// checkToken warns of a token that would not get the member through a week. It takes for granted that member-net fetches
// a recovery token if the hub keeps one; status shows whether it has.
func (c Clusters) checkToken(ctx context.Context, name string, token hubtoken.Token) (observed.Token, error) {
	namespace := &corev1.Namespace{}
	if err := c.Hub.Get(ctx, client.ObjectKey{Name: names.MemberNamespace(name)}, namespace); err != nil {
		return observed.Token{}, err
	}
	judged := observed.TokenOf(name, namespace, memberstatus.HeldToken{Lifetime: token.Lifetime(), Recoverable: true})
	if judged.Warning != "" {
		c.Progress("Warning: %s", judged.Warning)
	}
	return judged, nil
}
