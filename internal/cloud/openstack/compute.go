package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// The kinds that go with servers. Each name is shown in previews.
const (
	kindKeyPair     = "key pair"
	kindServerGroup = "server group"
	kindEtcdVolume  = "etcd volume"
	kindBootVolume  = "boot volume"
	kindAttachment  = "volume attachment"
)

// computeKinds work without facts, and with a spec that no longer fits the cloud.
func (c *cluster) computeKinds() []plan.Kind {
	return []plan.Kind{
		c.portKind(), c.keyPairKind(), c.serverGroupKind(), c.serverKind(),
		c.etcdVolumeKind(), c.bootVolumeKind(), c.attachmentKind(),
	}
}

// errOvertaken takes a new survey to mend. The last one looked up how to make only what was missing then.
var errOvertaken = errors.New("it changed while Slipway worked; run the command again")

// The microversions of Nova, as the number after "2.", at which something changes for Slipway.
const (
	novaSoftPolicies = 15
	novaSinglePolicy = 64
	// novaNewest stays below 69, from which a list may hold servers without their metadata.
	novaNewest = 67
)

// negotiation remembers the microversion that Slipway and Nova share.
type negotiation struct {
	mutex sync.Mutex
	// minor is 0 until it is known, and 1 for a Nova without microversions.
	minor int
}

func (p *Provider) novaVersion(ctx context.Context) (int, error) {
	p.negotiated.mutex.Lock()
	defer p.negotiated.mutex.Unlock()
	if p.negotiated.minor > 0 {
		return p.negotiated.minor, nil
	}
	var reply struct{ Version struct{ Version string } }
	root := strings.TrimSuffix(p.nova.Endpoint, p.projectID+"/")
	if _, err := p.nova.Get(ctx, root, &reply, nil); rest.IgnoreGone(err) != nil {
		return 0, fmt.Errorf("asking Nova for its version: %w", rest.Classify(err))
	}
	minor := 1
	_, _ = fmt.Sscanf(reply.Version.Version, "2.%d", &minor) // The legacy API gives none.
	p.negotiated.minor = min(minor, novaNewest)
	return p.negotiated.minor, nil
}

// compute returns Nova's client at the shared microversion.
func (p *Provider) compute(ctx context.Context) (*gophercloud.ServiceClient, error) {
	minor, err := p.novaVersion(ctx)
	if minor <= 1 {
		return p.nova, err
	}
	return atVersion(p.nova, fmt.Sprintf("2.%d", minor)), nil
}

func atVersion(service *gophercloud.ServiceClient, microversion string) *gophercloud.ServiceClient {
	versioned := *service
	versioned.Microversion = microversion
	return &versioned
}

// document is the body of a request.
type document = map[string]any

// exchange makes one request. The body and the reply may be nil.
func exchange(ctx context.Context, service *gophercloud.ServiceClient, method, path string, body document, reply any) error {
	options := &gophercloud.RequestOpts{
		JSONResponse: reply,
		OkCodes:      []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent},
	}
	if body != nil {
		options.JSONBody = body
	}
	_, err := service.Request(ctx, method, service.ServiceURL(path), options)
	return rest.Classify(err)
}

func (c *cluster) callNova(ctx context.Context, method, path string, body document, reply any) error {
	nova, err := c.compute(ctx)
	if err != nil {
		return err
	}
	return exchange(ctx, nova, method, path, body, reply)
}

func listNova[T any](ctx context.Context, c *cluster, path, key string, query url.Values) ([]T, error) {
	nova, err := c.compute(ctx)
	if err != nil {
		return nil, err
	}
	return rest.List[T](ctx, nova, path, key, query)
}

// withoutEmpty drops the strings that are empty, for which a service is to choose.
func withoutEmpty(body document) document {
	for key, value := range body {
		if value == "" {
			delete(body, key)
		}
	}
	return body
}
