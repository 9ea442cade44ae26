package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/cloudconf"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Credentials handles the credentials that clusters have of their own.
type Credentials struct{}

var _ cloud.Credentials = Credentials{}

const makeApplicationCredential = "make a credential for the cluster alone with `openstack application credential create NAME`, " +
	"and sign in with that (OS_AUTH_TYPE=v3applicationcredential, OS_APPLICATION_CREDENTIAL_ID, OS_APPLICATION_CREDENTIAL_SECRET)"

// Offer returns the operator's credential, with the region that it leads to.
func (Credentials) Offer(ctx context.Context, cluster spec.ClusterSpec) ([]byte, error) {
	c, err := auth.FromEnvironment()
	switch {
	case err != nil:
		return nil, err
	case c.Kind() == auth.Token:
		return nil, errors.New("a token expires, so the cluster cannot keep it as its credential; " + makeApplicationCredential)
	case !cloudconf.CanHold(c.Password + c.ApplicationCredentialSecret):
		return nil, fmt.Errorf("%s has a character that cloud.conf cannot hold; %s", c, makeApplicationCredential)
	}
	// The spec's insecureSkipVerify is not stored with it, so that it can be taken back.
	session, err := auth.Operator(ctx, cluster.CloudConfig.OpenStack.InsecureSkipVerify)
	if err != nil {
		return nil, err
	}
	c.Region = session.Region
	return c.Marshal(), nil
}

func readCredential(stored []byte, cluster spec.ClusterSpec) (auth.Credential, error) {
	c, err := auth.Unmarshal(stored)
	c.Insecure = c.Insecure || cluster.CloudConfig.OpenStack.InsecureSkipVerify
	return c, err
}

// Open reads a stored credential.
func (Credentials) Open(stored []byte, cluster spec.ClusterSpec) (cloud.Credential, error) {
	c, err := readCredential(stored, cluster)
	if err != nil {
		return cloud.Credential{}, err
	}
	opened := cloud.Credential{
		Name: c.String(), Login: c.Marshal(), Files: cloudconf.Render(c, cluster),
		Secrets: slices.DeleteFunc([]string{c.Password, c.ApplicationCredentialSecret}, func(secret string) bool { return secret == "" }),
		Revoke:  "delete it with `openstack application credential delete`, as the user who made it",
	}
	if c.Kind() == auth.Password {
		opened.Revoke = "change that password, of which backups keep copies"
		opened.Caution = fmt.Sprintf("whoever can read the state store, or Secrets in kube-system, can then sign in as %s, "+
			"and the cluster loses its access when the password changes. Unless that user exists for this cluster, %s", cmp.Or(c.Username, c.UserID), makeApplicationCredential)
	}
	return opened, nil
}

// Try signs in afresh, and counts the cluster's servers.
func (Credentials) Try(ctx context.Context, stored []byte, request cloud.Request) (cloud.Access, error) {
	c, err := readCredential(stored, request.Config.Cluster.Spec)
	if err != nil {
		return cloud.Access{}, err
	}
	session, err := auth.SignIn(ctx, c)
	if err != nil {
		return cloud.Access{}, err
	}
	provider, err := New(session)
	if err != nil {
		return cloud.Access{}, err
	}
	opened, err := provider.open(request, nil)
	if err != nil {
		return cloud.Access{}, err
	}
	access := cloud.Access{Endpoint: session.AuthURL, Project: session.ProjectID, Region: session.Region}
	var servers []struct{ Metadata map[string]string }
	err = plan.Retry(ctx, opened.report, "the list of servers", func(ctx context.Context) (err error) {
		servers, err = rest.List[struct{ Metadata map[string]string }](ctx, provider.nova, "servers/detail", "servers", nil)
		return err
	})
	for _, server := range servers {
		if _, ours := opened.markedIn(server.Metadata); ours {
			access.Servers++
		}
	}
	return access, err
}
