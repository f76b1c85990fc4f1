package fakeazure

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// Client controls a fake, in this process or another. Its calls need no token, are not
// logged, and suffer no faults or throttling.
type Client struct {
	url     string
	ca      []byte
	tls     *tls.Config
	control *http.Client
}

// NewClient returns a Client for the fake at url, whose CA certificate is caPEM.
func NewClient(url string, caPEM []byte) (*Client, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(caPEM) {
		return nil, errors.New("the fake Azure's CA is not a PEM certificate")
	}
	config := &tls.Config{RootCAs: roots}
	return &Client{
		url: strings.TrimSuffix(strings.TrimSpace(url), "/"), ca: caPEM, tls: config,
		control: &http.Client{Transport: &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}},
	}, nil
}

// Open returns a Client for the fake that was started with the given state folder.
func Open(stateDir string) (*Client, error) {
	url, urlErr := os.ReadFile(filepath.Join(stateDir, urlFile))
	ca, caErr := os.ReadFile(filepath.Join(stateDir, caFile))
	if err := firstError(urlErr, caErr); err != nil {
		return nil, fmt.Errorf("no fake Azure has started in %s: %w", stateDir, err)
	}
	return NewClient(string(url), ca)
}

// URL returns the fake's address, such as https://127.0.0.1:4711.
func (c *Client) URL() string { return c.url }

// CA returns the certificate, in PEM, that callers must trust.
func (c *Client) CA() []byte { return c.ca }

// Ping returns nil if the fake is serving, and has been able to save its state.
func (c *Client) Ping(ctx context.Context) error { return c.do(ctx, http.MethodGet, "ping", nil, nil) }

// Get reads a resource, a child or a resource group into a value such as an SDK model.
func (c *Client) Get(ctx context.Context, id string, into any) error {
	return c.do(ctx, http.MethodGet, "arm"+id, nil, into)
}

// Put writes a resource, a child or a resource group as someone else would by hand.
// The write is checked like any other, and complete when Put returns. The body is
// anything that encodes as ARM's JSON, such as an SDK model or a json.RawMessage.
func (c *Client) Put(ctx context.Context, id string, body any) error {
	return c.do(ctx, http.MethodPut, "arm"+id, body, nil)
}

// Delete removes a resource, a child or an empty resource group by hand.
func (c *Client) Delete(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, "arm"+id, nil, nil)
}

// Apply creates the networks of a seed, or puts them back as the seed has them. Other subnets
// of its VNets go, unless they are in use.
func (c *Client) Apply(ctx context.Context, seed Seed) error {
	return c.do(ctx, http.MethodPost, "seed", seed, nil)
}

// Configure replaces all settings and refills the rate limits.
func (c *Client) Configure(ctx context.Context, settings Settings) error {
	return c.do(ctx, http.MethodPut, "settings", settings, nil)
}

// Inject adds faults.
func (c *Client) Inject(ctx context.Context, faults ...Fault) error {
	return c.do(ctx, http.MethodPost, "faults", faults, nil)
}

// ClearFaults removes the faults that are not used up.
func (c *Client) ClearFaults(ctx context.Context) error {
	return c.do(ctx, http.MethodDelete, "faults", nil, nil)
}

// SetRoles replaces the roles of a principal that WriteCloudConfig made, at once.
func (c *Client) SetRoles(ctx context.Context, clientID string, roles ...RoleAssignment) error {
	return c.do(ctx, http.MethodPut, "roles", roleChange{clientID, roles}, nil)
}

// Requests returns the ARM calls so far, oldest first.
func (c *Client) Requests(ctx context.Context) ([]Request, error) {
	var requests []Request
	err := c.do(ctx, http.MethodGet, "requests/detail", nil, &requests)
	return requests, err
}

// Register adds or replaces backends.
func (c *Client) Register(ctx context.Context, backends ...Backend) error {
	return c.do(ctx, http.MethodPost, "backends", backends, nil)
}

// Unregister removes the backends with the same Network and Address. Their established
// connections stay.
func (c *Client) Unregister(ctx context.Context, backends ...Backend) error {
	return c.do(ctx, http.MethodDelete, "backends", backends, nil)
}

// Frontends lists the rules that carry traffic, each with its loopback port.
func (c *Client) Frontends(ctx context.Context) ([]Frontend, error) {
	var frontends []Frontend
	err := c.do(ctx, http.MethodGet, "frontends", nil, &frontends)
	return frontends, err
}

func (c *Client) newRequest(ctx context.Context, method, route string, in any) (*http.Request, error) {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return nil, err
		}
	}
	// The name of a Traffic Manager endpoint may hold a #.
	route = strings.ReplaceAll(route, "#", "%23")
	return http.NewRequestWithContext(ctx, method, c.url+controlPrefix+route, bytes.NewReader(body))
}

func (c *Client) do(ctx context.Context, method, route string, in, out any) error {
	request, err := c.newRequest(ctx, method, route, in)
	if err != nil {
		return err
	}
	response, err := c.control.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return readResponse(response, out)
}

func readResponse(response *http.Response, out any) error {
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		var refusal errorBody
		if json.Unmarshal(body, &refusal) != nil || refusal.Error == nil {
			return fmt.Errorf("the fake Azure answered %s: %s", response.Status, body)
		}
		refusal.Error.Status = response.StatusCode
		return refusal.Error
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}
