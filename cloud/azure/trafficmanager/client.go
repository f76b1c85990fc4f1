// Package trafficmanager calls Azure Traffic Manager, for "hub-net traffic-manager". It shares sign-in, throttling,
// retries, metrics and the wording of failures with the load balancer driver.
//
// The calls are few and synchronous, so they go through the SDK's plain ARM client. The package serves fleetnet's own
// programs: its methods take internal types, and may change.
package trafficmanager

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/fleetnet/fleetnet/cloud/azure/azconfig"
	"github.com/fleetnet/fleetnet/cloud/azure/internal/arm"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

const (
	profileAPIVersion  = "2022-04-01"
	publicIPAPIVersion = "2022-07-01"
)

// Client is the Traffic Manager of one subscription.
type Client struct {
	config  *azconfig.Config
	clients *arm.Clients[azarm.Client]
	calls   *arm.Calls
}

var _ tm.Client = (*Client)(nil)

// New returns a client that retries a failing call at least once in each maxRetryDelay. metrics may be nil.
func New(ctx context.Context, config *azconfig.Config, maxRetryDelay time.Duration, metrics prometheus.Registerer) (*Client, error) {
	newClient := func(_ string, credential azcore.TokenCredential, options *azarm.ClientOptions) (*azarm.Client, error) {
		return azarm.NewClient("trafficmanager", "v1.0.0", credential, options)
	}
	clients, err := arm.NewClients(ctx, config, newClient, clock.RealClock{}, metrics)
	if err != nil {
		return nil, err
	}
	return &Client{config: config, clients: clients, calls: arm.NewCalls(clock.RealClock{}, maxRetryDelay)}, nil
}

// Subscription holds the profiles.
func (c *Client) Subscription() string { return c.config.SubscriptionID }

// GetProfile returns nil if there is no such profile.
func (c *Client) GetProfile(ctx context.Context, key tm.ProfileKey) (*tm.Profile, error) {
	var answer *profile
	err := c.do(ctx, "reading profile "+key.Name, c.request(http.MethodGet, key), &answer)
	return answer.read(key.ResourceGroup), err
}

// ListProfiles takes a resource group that does not exist for empty.
func (c *Client) ListProfiles(ctx context.Context, group string) (profiles []tm.Profile, _ error) {
	for next := c.request(http.MethodGet, tm.ProfileKey{ResourceGroup: group}); next.url != ""; {
		var page struct {
			Value    []profile
			NextLink string
		}
		if err := c.do(ctx, "listing the profiles of resource group "+group, next, &page); err != nil {
			return nil, err
		}
		for _, listed := range page.Value {
			profiles = append(profiles, *listed.read(group))
		}
		next.url = page.NextLink
	}
	return profiles, nil
}

// CreateProfile adds the cloud config's tags.
func (c *Client) CreateProfile(ctx context.Context, wanted tm.Profile) (*tm.Profile, error) {
	for name, value := range c.config.Tags {
		if wanted.Tags.Get(name) == "" {
			wanted.Tags = wanted.Tags.With(name, value)
		}
	}
	r, body := c.request(http.MethodPut, wanted.ProfileKey), renderProfile(wanted)
	body.Location, r.body = "global", body
	var answer profile
	if err := c.do(ctx, "creating profile "+wanted.Name, r, &answer); err != nil {
		return nil, err
	}
	return answer.read(wanted.ResourceGroup), nil
}

// UpdateProfile uses PATCH, because a PUT would replace the endpoints.
func (c *Client) UpdateProfile(ctx context.Context, wanted tm.Profile) (*tm.Profile, error) {
	r := c.request(http.MethodPatch, wanted.ProfileKey)
	r.body = renderProfile(wanted)
	var answer profile
	if err := c.do(ctx, "updating profile "+wanted.Name, r, &answer); err != nil {
		return nil, err
	}
	return answer.read(wanted.ResourceGroup), nil
}

// DeleteProfile deletes its endpoints too.
func (c *Client) DeleteProfile(ctx context.Context, key tm.ProfileKey) error {
	return c.do(ctx, "deleting profile "+key.Name, c.request(http.MethodDelete, key), nil)
}

// PutEndpoint creates an endpoint, or replaces all of it.
func (c *Client) PutEndpoint(ctx context.Context, key tm.ProfileKey, wanted tm.Endpoint) (tm.Endpoint, error) {
	return c.writeEndpoint(ctx, http.MethodPut, key, wanted)
}

// UpdateEndpoint writes the weight and whether it is enabled, and keeps the rest.
func (c *Client) UpdateEndpoint(ctx context.Context, key tm.ProfileKey, wanted tm.Endpoint) (tm.Endpoint, error) {
	wanted.PublicIP = ""
	return c.writeEndpoint(ctx, http.MethodPatch, key, wanted)
}

func (c *Client) writeEndpoint(ctx context.Context, method string, key tm.ProfileKey, wanted tm.Endpoint) (tm.Endpoint, error) {
	r := c.request(method, key, "AzureEndpoints", wanted.Name)
	r.body = renderEndpoint(wanted)
	var answer endpoint
	err := c.do(ctx, "writing endpoint "+wanted.Name, r, &answer)
	return answer.read(), err
}

// DeleteEndpoint deletes an endpoint whose target is in Azure.
func (c *Client) DeleteEndpoint(ctx context.Context, key tm.ProfileKey, name string) error {
	return c.do(ctx, "deleting endpoint "+name, c.request(http.MethodDelete, key, "AzureEndpoints", name), nil)
}

// GetPublicIP returns nil if there is no such IP.
func (c *Client) GetPublicIP(ctx context.Context, id tm.PublicIPID) (*tm.PublicIP, error) {
	// All count against the hub's subscription, so that a member cannot have a client made for each one that it invents.
	r := request{method: http.MethodGet, url: c.url(publicIPAPIVersion, id.Subscription, id.ResourceGroup, "publicIPAddresses", id.Name)}
	var answer *publicIP
	err := c.do(ctx, "reading public IP "+id.Name, r, &answer)
	return answer.read(), err
}

// request is one call to ARM. Its body, if any, is sent as JSON.
type request struct {
	method, url string
	body        any
}

// request is for a profile or its child or, if the key has no name, for the list of profiles.
func (c *Client) request(method string, key tm.ProfileKey, child ...string) request {
	path := append([]string{"trafficmanagerprofiles", key.Name}, child...)
	return request{method: method, url: c.url(profileAPIVersion, c.Subscription(), key.ResourceGroup, path...)}
}

func (c *Client) url(apiVersion, subscription, group string, path ...string) string {
	segments := append([]string{"subscriptions", subscription, "resourceGroups", group, "providers", "Microsoft.Network"}, path...)
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	endpoint := strings.TrimSuffix(c.clients.Of(c.Subscription()).Endpoint(), "/")
	return endpoint + "/" + strings.TrimSuffix(strings.Join(segments, "/"), "/") + "?api-version=" + apiVersion
}

// do decodes the answer into a pointer. If a read or a deletion finds nothing, it decodes nothing and returns nil.
func (c *Client) do(ctx context.Context, doing string, r request, into any) error {
	body, _ := json.Marshal(r.body) // This package's own types always encode.
	return c.calls.Do(ctx, arm.Call{Doing: doing, Content: r.url + string(body)}, func() error {
		err := c.send(ctx, r, into)
		response, answered := errors.AsType[*azcore.ResponseError](err)
		if !answered {
			return err
		}
		// A wrong subscription in the cloud config must not pass for a profile that has gone.
		isAbsent := response.StatusCode == http.StatusNotFound && response.ErrorCode != "SubscriptionNotFound"
		_, isProfile := r.body.(*profile)
		switch {
		case isAbsent && r.body == nil:
			return nil
		case isProfile && r.method == http.MethodPut && response.StatusCode == http.StatusConflict && response.ErrorCode == "Conflict":
			return fmt.Errorf("%w: %w", arm.Refusal(response.ErrorCode), tm.ErrDNSNameTaken)
		}
		return err
	})
}

func (c *Client) send(ctx context.Context, r request, into any) error {
	request, err := runtime.NewRequest(ctx, r.method, r.url)
	if err == nil && r.body != nil {
		err = runtime.MarshalAsJSON(request, r.body)
	}
	if err != nil {
		return err
	}
	request.Raw().Header.Set("Accept", "application/json")
	response, err := c.clients.Of(c.Subscription()).Pipeline().Do(request) //nolint:bodyclose // The SDK has read and closed it.
	switch {
	case err != nil:
		return err
	case !runtime.HasStatusCode(response, http.StatusOK, http.StatusCreated, http.StatusNoContent):
		return runtime.NewResponseError(response)
	case into == nil:
		return nil
	}
	return runtime.UnmarshalAsJSON(response, into)
}
