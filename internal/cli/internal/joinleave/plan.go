package joinleave

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

// The ConfigMap in which a member keeps its Settings, and the UID of the hub that it joined.
const (
	recordName  = "fleetnet-join"
	keySettings = "settings"
	keyHub      = "hub"
)

const membershipProgram = "membership"

var kindConfigMap = corev1.SchemeGroupVersion.WithKind("ConfigMap")

// JoinOptions are what the user asks of join.
type JoinOptions struct {
	// Name defaults to the name that the cluster has, else to that of its context.
	Name     string
	Settings SettingsFlags
	// HubServer, if set, is the URL at which members reach the hub.
	HubServer string
	// UpgradeHub installs the hub again, and Move lets the member change hubs.
	UpgradeHub, Move bool
}

// Plan is what join writes, but for the credential.
type Plan struct {
	// Hub is empty if the hub runs already.
	Hub manifests.Objects `json:"hub,omitempty"`
	// Registration tells the hub of the member. Its objects are the administrator's, so only the given fields are changed.
	Registration manifests.Objects `json:"registration"`
	// Member is empty if someone else installed the agents.
	Member manifests.Objects `json:"member,omitempty"`

	name, hubNamespace, hubServer string
	isNewcomer                    bool
	settings                      Settings
	network                       podnetwork.Kind
	// omitted is what Preflight took out of Member, and agentsRefused is why it took out all.
	omitted       manifests.Objects
	agentsRefused error
}

// String returns the manifests as one YAML stream.
func (p *Plan) String() string {
	text := "# For the hub\n" + string(slices.Concat(p.Hub, p.Registration).YAML())
	note := fmt.Sprintf("# For the member, with a copy of the hub's Secret %s/%s\n", names.MemberNamespace(p.name), manifests.CredentialSecret)
	return text + "---\n" + note + string(p.Member.YAML())
}

// Plan reads both clusters, and refuses a join that would harm either.
func (c Clusters) Plan(ctx context.Context, request *JoinOptions) (*Plan, error) {
	installed, err := c.readInstallation(ctx)
	if err != nil {
		return nil, err
	}
	name, registered, err := c.claimName(ctx, request.Name, installed)
	if err != nil {
		return nil, err
	}
	hubUID, err := c.Hub.UID(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := c.storedSettings(ctx, hubUID, request.Move)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		if err := c.checkWithoutRecord(request, installed, registered); err != nil {
			return nil, err
		}
	}
	settings := request.Settings.applyTo(registered.amend(stored, request.Settings.given))

	plan := &Plan{name: name, hubServer: request.HubServer, isNewcomer: registered.membership.Name == ""}
	if err := c.planNetwork(ctx, plan, &request.Settings, &settings, presentEndpoints(installed, stored, registered)); err != nil {
		return nil, err
	}
	plan.settings = settings
	if err := c.planHub(ctx, plan, request, settings); err != nil {
		return nil, err
	}
	plan.Registration = append(plan.Registration, registrationObjects(name, installed.uid, settings, plan.network)...)
	if other := otherInstaller(installed.agent); other != "" {
		idle := agentFlags
		if plan.Hub == nil {
			idle = slices.Concat(agentFlags, imageFlags)
		}
		if i := slices.IndexFunc(idle, request.Settings.flags.Changed); i >= 0 {
			return nil, fmt.Errorf("the agents were installed by %s, so join only restores the credential; set --%s there", other, idle[i])
		}
		return plan, nil
	}
	plan.Member, err = c.planAgents(ctx, name, settings, hubUID)
	return plan, err
}

// storedSettings returns nil for a cluster that the plugin has not joined before.
func (c Clusters) storedSettings(ctx context.Context, hub types.UID, move bool) (*Settings, error) {
	record := &corev1.ConfigMap{}
	if found, err := c.Member.Find(ctx, c.Namespace, recordName, record); !found {
		return nil, err
	}
	if record.Data[keyHub] != string(hub) && !move {
		return nil, fmt.Errorf("context %s joined another hub than context %s; if the hub has been replaced, add --move",
			c.Member.Context, c.Hub.Context)
	}
	stored := &Settings{}
	if err := json.Unmarshal([]byte(record.Data[keySettings]), stored); err != nil {
		return nil, fmt.Errorf("the settings in ConfigMap %s/%s cannot be read; delete it, and join with all flags: %w",
			c.Namespace, recordName, err)
	}
	return stored, nil
}

// checkWithoutRecord is for a cluster that has no stored settings to tell its hub and its images, such as one that Helm installed.
func (c Clusters) checkWithoutRecord(request *JoinOptions, installed installation, registered *registration) error {
	if installed.agent != nil && installed.hasCredential && registered.membership.Name == "" && !request.Move {
		return fmt.Errorf("context %s is the member %s, which context %s does not know; if the hub has been replaced, "+
			"or has evicted it, add --move", c.Member.Context, installed.name, c.Hub.Context)
	}
	if request.UpgradeHub && !request.Settings.flags.Changed("image-registry") {
		return fmt.Errorf("context %s has no stored image settings for --upgrade-hub to give the hub; add --image-registry", c.Member.Context)
	}
	return nil
}

// planHub leaves a hub that runs alone, since joining one member must not change what serves the others.
func (c Clusters) planHub(ctx context.Context, plan *Plan, request *JoinOptions, settings Settings) error {
	running, err := findDeployment(ctx, c.Hub, manifests.HubNamespace, membershipProgram)
	if err != nil {
		return err
	}
	if plan.hubNamespace = manifests.HubNamespace; running != nil {
		plan.hubNamespace = running.Namespace
	}
	if request.HubServer != "" {
		address := manifests.NewUnstructured(kindConfigMap, plan.hubNamespace, manifests.AddressConfigMap)
		address.Object["data"] = map[string]any{manifests.AddressKeyServer: request.HubServer}
		plan.Registration = manifests.Objects{address}
	}
	if running != nil && !request.UpgradeHub {
		return nil
	}
	if other := otherInstaller(running); other != "" {
		return fmt.Errorf("the hub was installed by %s; upgrade it the same way, and leave out --upgrade-hub", other)
	}
	if running == nil {
		if err := c.refuseMemberAsNewHub(ctx); err != nil {
			return err
		}
	}
	hub := manifests.Hub{Namespace: plan.hubNamespace, Pods: settings.pods()}
	hub.Pods.Replicas = 0
	plan.Hub = slices.Concat(manifests.Namespace(hub.Namespace), hub.Objects())
	return settings.check()
}

// refuseMemberAsNewHub catches two contexts that were given the wrong way round.
func (c Clusters) refuseMemberAsNewHub(ctx context.Context) error {
	agent, err := findDeployment(ctx, c.Hub, c.Namespace, observed.MemberNet)
	if agent == nil {
		return err
	}
	hubUID, err := c.Hub.UID(ctx)
	if err != nil {
		return err
	}
	if memberUID, err := c.Member.UID(ctx); err != nil || memberUID == hubUID {
		return err
	}
	return fmt.Errorf("context %s is the member %s and not a hub; check --hub-context, or join that cluster to itself first, with --move",
		c.Hub.Context, observed.MemberName(agent))
}

func (c Clusters) planAgents(ctx context.Context, name string, settings Settings, hub types.UID) (manifests.Objects, error) {
	if err := settings.check(); err != nil {
		return nil, err
	}
	dnsInPlace, err := c.Member.Find(ctx, c.Namespace, manifests.DNSStatusConfigMap, &corev1.ConfigMap{})
	if err != nil {
		return nil, err
	}
	agents := manifests.Member{
		Name: name, Namespace: c.Namespace, Pods: settings.pods(), StandardAPI: settings.StandardAPI, ExportNodes: settings.exportsNodes(),
		DNS:         manifests.DNS{Mode: string(settings.DNS), Image: settings.DNSImage, InPlace: dnsInPlace},
		CloudConfig: settings.CloudConfig, RenewToken: true, MemberNetArgs: settings.MemberNetArgs, MCSArgs: settings.MCSArgs,
	}
	encoded, err := json.Marshal(settings)
	record := c.record()
	record.Object["data"] = map[string]any{keySettings: string(encoded), keyHub: string(hub)}
	return slices.Concat(manifests.Namespace(c.Namespace), manifests.Objects{record}, agents.Objects()), err
}

func (c Clusters) record() *unstructured.Unstructured {
	return manifests.NewUnstructured(kindConfigMap, c.Namespace, recordName)
}
