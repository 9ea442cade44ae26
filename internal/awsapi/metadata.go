package awsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Metadata reads the instance metadata service, in its version 2.
type Metadata struct {
	base     string
	disabled bool
	client   *http.Client
}

// NewMetadata honours AWS_EC2_METADATA_SERVICE_ENDPOINT and AWS_EC2_METADATA_DISABLED. It never uses a proxy.
func NewMetadata() *Metadata {
	return &Metadata{
		base:     strings.TrimSuffix(cmp.Or(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "http://169.254.169.254"), "/"),
		disabled: strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"),
		client:   &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second},
	}
}

// Get returns the text at a path below /latest/, such as meta-data/local-hostname, or ErrNotFound.
func (m *Metadata) Get(ctx context.Context, path string) (string, error) {
	if m.disabled {
		return "", errors.New("AWS_EC2_METADATA_DISABLED forbids reading the instance's metadata")
	}
	token, err := m.read(ctx, http.MethodPut, "api/token", "X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
	if err != nil {
		return "", fmt.Errorf("getting a token for the instance's metadata: %w", err)
	}
	text, err := m.read(ctx, http.MethodGet, path, "X-Aws-Ec2-Metadata-Token", token)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Status == http.StatusNotFound {
		err = ErrNotFound
	}
	if err != nil {
		return "", fmt.Errorf("reading %s of the instance's metadata: %w", path, err)
	}
	return text, nil
}

func (m *Metadata) read(ctx context.Context, method, path, header, value string) (string, error) {
	response, err := send(ctx, m.client, func() (*http.Request, error) {
		request, err := http.NewRequestWithContext(ctx, method, m.base+"/latest/"+path, http.NoBody)
		if err == nil {
			request.Header.Set(header, value)
		}
		return request, err
	})
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return strings.TrimSpace(string(text)), err
}

// Identity is what an instance knows of itself.
type Identity struct {
	Instance string     `json:"instanceId"`
	Account  string     `json:"accountId"`
	Region   string     `json:"region"`
	Zone     string     `json:"availabilityZone"`
	Type     string     `json:"instanceType"`
	Address  netip.Addr `json:"privateIp"`
}

// Identity reads the instance identity document.
func (m *Metadata) Identity(ctx context.Context) (identity Identity, err error) {
	text, err := m.Get(ctx, "dynamic/instance-identity/document")
	if err != nil {
		return identity, err
	}
	if err := json.Unmarshal([]byte(text), &identity); err != nil {
		return identity, fmt.Errorf("reading the instance's identity: %w", err)
	}
	if identity.Instance == "" || identity.Region == "" || identity.Zone == "" {
		return identity, errors.New("the instance's identity lacks its ID, region or zone")
	}
	return identity, nil
}

// Credentials returns those of the instance's role, which are read again before they expire.
func (m *Metadata) Credentials() aws.CredentialsProvider {
	// EC2 offers new ones at least five minutes before the old ones end.
	return aws.NewCredentialsCache(aws.CredentialsProviderFunc(m.roleCredentials), func(o *aws.CredentialsCacheOptions) {
		o.ExpiryWindow = 4 * time.Minute
	})
}

func (m *Metadata) roleCredentials(ctx context.Context) (aws.Credentials, error) {
	const folder = "meta-data/iam/security-credentials/"
	// Neither error is wrapped: a role that is missing must not make what was asked for look missing.
	roles, err := m.Get(ctx, folder)
	if err != nil {
		return aws.Credentials{}, errors.New("the instance has no role to use: " + err.Error())
	}
	role, _, _ := strings.Cut(roles, "\n")
	text, err := m.Get(ctx, folder+role)
	if err != nil {
		return aws.Credentials{}, errors.New("the instance's role has no credentials: " + err.Error())
	}
	var found struct {
		Code, AccessKeyID, SecretAccessKey, Token string
		Expiration                                time.Time
	}
	if json.Unmarshal([]byte(text), &found) != nil || found.AccessKeyID == "" {
		return aws.Credentials{}, fmt.Errorf("the instance's role %s has no credentials: %s", role, cmp.Or(found.Code, "the answer is unreadable"))
	}
	return aws.Credentials{
		AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.Token,
		CanExpire: true, Expires: found.Expiration,
	}, nil
}
