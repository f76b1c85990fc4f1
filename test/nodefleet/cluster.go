//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"text/template"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// cluster is a dual-stack cluster. As with Azure CNI, its nodes and pods share
// a subnet of the VNet, unless it is on an overlay.
type cluster struct {
	Name, VNet, Region string
	// N tells the clusters' addresses apart.
	N int
	// AKSStyle gives CoreDNS the coredns-custom ConfigMap, and marks its Corefile as managed.
	AKSStyle bool
	// Overlay gives the pods addresses that no other cluster has a route to, as Azure CNI Overlay does.
	Overlay bool
}

// The first cluster is also the hub.
var clusters = []cluster{
	{Name: "member-1", VNet: "vnet-a", Region: "westeurope", N: 1},
	{Name: "member-2", VNet: "vnet-b", Region: "eastus2", N: 2, AKSStyle: true},
}

func (c cluster) server() string {
	return "https://" + net.JoinHostPort(c.ControlPlane().Address().V4, "6443")
}

func (c cluster) kubectl(ctx context.Context, args ...string) error {
	return quietly(ctx, nil, append([]string{"kubectl", "--context", c.Name}, args...)...)
}

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "templates/*"))

// templateData is what the files in templates/ can refer to.
type templateData struct {
	node
	State, Logs string
}

func (o options) render(n node, name string) ([]byte, error) {
	var text bytes.Buffer
	err := templates.ExecuteTemplate(&text, name, templateData{n, o.path("state", n.ID()), o.path("logs", n.ID())})
	return text.Bytes(), err
}

// writeCredentials makes each cluster's keys and kubeconfig, and one kubeconfig for them all.
func (o options) writeCredentials() error {
	all := clientcmdapi.NewConfig()
	for _, c := range clusters {
		inCluster := net.ParseIP(fmt.Sprintf("172.16.%d.1", c.N))
		host := c.ControlPlane().Address().V4
		certs, key, err := cert.GenerateSelfSignedCertKey(host, []net.IP{inCluster}, []string{"kubernetes.default.svc"})
		if err != nil {
			return err
		}
		accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
		if err != nil {
			return err
		}
		token := rand.Text()
		all.Clusters[c.Name] = &clientcmdapi.Cluster{Server: c.server(), CertificateAuthorityData: certs}
		all.AuthInfos[c.Name] = &clientcmdapi.AuthInfo{Token: token}
		all.Contexts[c.Name] = &clientcmdapi.Context{Cluster: c.Name, AuthInfo: c.Name}

		own := all.DeepCopy()
		own.CurrentContext = c.Name
		err = errors.Join(
			clientcmdapi.MinifyConfig(own),
			clientcmd.WriteToFile(*own, o.path("state", c.Name, "kubeconfig")),
			os.WriteFile(o.path("state", c.Name, "serving.crt"), certs, 0o600),
			os.WriteFile(o.path("state", c.Name, "serving.key"), key, 0o600),
			os.WriteFile(o.path("state", c.Name, "accounts.key"), accountKey, 0o600),
			os.WriteFile(o.path("state", c.Name, "tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		)
		if err != nil {
			return err
		}
	}
	all.CurrentContext = clusters[0].Name
	return clientcmd.WriteToFile(*all, o.path("kubeconfig"))
}

func (o options) clientset(c cluster) (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", o.path("state", c.Name, "kubeconfig"))
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}
