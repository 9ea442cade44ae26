package hetzner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Project stands for every project of Hetzner's, whose API does not say which one a token opens. See Provider.Recognise.
const Project = "hetzner"

const loginFormat = 1

// Login opens one project. A cluster's own is stored as JSON.
type Login struct {
	Format int    `json:"format"`
	Token  string `json:"token"`
	// Endpoint is empty for Hetzner's own.
	Endpoint string `json:"endpoint,omitempty"`
}

// FromEnvironment returns the operator's login.
func FromEnvironment() (Login, error) {
	login := Login{Format: loginFormat, Token: strings.TrimSpace(os.Getenv("HCLOUD_TOKEN")), Endpoint: strings.TrimRight(os.Getenv("HCLOUD_ENDPOINT"), "/")}
	if login.Token == "" {
		return Login{}, errors.New("HCLOUD_TOKEN is not set; make an API token with Read & Write under Security in the console of the cluster's project")
	}
	if strings.ContainsFunc(login.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Login{}, errors.New("HCLOUD_TOKEN has a space or another character that no token has; copy it again")
	}
	if u, err := url.Parse(cmp.Or(login.Endpoint, api.DefaultEndpoint)); err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return Login{}, fmt.Errorf("HCLOUD_ENDPOINT is not a URL such as %s; correct it, or unset it", api.DefaultEndpoint)
	}
	return login, nil
}

func readLogin(stored []byte) (login Login, err error) {
	switch err := json.Unmarshal(stored, &login); {
	case login.Format > loginFormat:
		return Login{}, errors.New("the cluster's cloud credential was written by a newer Slipway; use that version")
	case err != nil || login.Token == "":
		return Login{}, errors.New("the cluster's cloud credential is damaged; replace it with `slipway rotate cloud-credentials`")
	}
	return login, nil
}

// String tells tokens apart, and shows nothing of one.
func (l Login) String() string { return "the API token with the hash " + shortHash(l.Token) }

// Credentials handles the tokens that clusters have of their own.
type Credentials struct{}

var _ cloud.Credentials = Credentials{}

// Offer returns the operator's token. Robot's password, which can cancel servers, is never stored.
func (Credentials) Offer(context.Context, spec.ClusterSpec) ([]byte, error) {
	login, err := FromEnvironment()
	if err != nil {
		return nil, err
	}
	return json.Marshal(login)
}

// Open reads a stored token.
func (Credentials) Open(stored []byte, _ spec.ClusterSpec) (cloud.Credential, error) {
	login, err := readLogin(stored)
	if err != nil {
		return cloud.Credential{}, err
	}
	files := map[string]string{"token": login.Token}
	if login.Endpoint != "" {
		files["endpoint"] = login.Endpoint
	}
	return cloud.Credential{
		Name: login.String(), Files: files, Secrets: []string{login.Token},
		Revoke: "delete it under Security in the project's console",
	}, nil
}

// Try counts the cluster's servers, and shows with a write that changes nothing that the token is not read-only.
func (Credentials) Try(ctx context.Context, stored []byte, request cloud.Request) (cloud.Access, error) {
	login, err := readLogin(stored)
	if err != nil {
		return cloud.Access{}, err
	}
	c, err := New(login, nil, nil).open(request)
	if err != nil {
		return cloud.Access{}, err
	}
	access := cloud.Access{Endpoint: cmp.Or(login.Endpoint, api.DefaultEndpoint), Project: Project}
	err = plan.Retry(ctx, nil, "Hetzner's API", func(ctx context.Context) error {
		found, err := c.servers().list(ctx)
		if access.Servers = len(found); len(found) == 0 {
			return err
		}
		return c.api.Do(ctx, http.MethodPut, c.servers().pathOf(found[0].ID), document{"name": bodyOf[schema.Server](found[0]).Name}, nil)
	})
	return access, err
}

// Recognise makes sure that the provider's token opens the cluster's project: from any other, all of the cluster would look gone.
// It reports whether the cluster's own token is of no more use, as a read-only one with which nothing was ever made.
// Built says that the cluster has had servers.
func (p *Provider) Recognise(ctx context.Context, request cloud.Request, stored []byte, built bool) (replace bool, err error) {
	own, unreadable := readLogin(stored)
	if unreadable == nil && own == p.login {
		return false, nil
	}
	if sees, err := p.sees(ctx, request); sees || err != nil {
		return false, err
	}
	const elsewhere = "HCLOUD_TOKEN opens a project that has nothing of cluster %s, "
	sees, err := false, unreadable
	if unreadable == nil {
		sees, err = New(own, nil, p.report).sees(ctx, request)
	}
	switch {
	case sees:
		return false, fmt.Errorf(elsewhere+"which is in another; use a token of that project", request.Config.Name())
	case err == nil, !built && (unreadable != nil || api.Is(err, api.Unauthorized)):
		return true, nil
	}
	return false, fmt.Errorf(elsewhere+"and the cluster's own token cannot say where that is: %s\nUse a token of the cluster's project; "+
		"if all of it is really gone, forget it with `slipway delete cluster --name %[1]s --unregister --yes`", request.Config.Name(), err.Error())
}

// sees reports whether the project has anything of the cluster's.
func (p *Provider) sees(ctx context.Context, request cloud.Request) (bool, error) {
	c, err := p.open(request)
	if err != nil {
		return false, err
	}
	for _, kind := range c.kinds() {
		objects, err := plan.Observe(ctx, []plan.Kind{kind}, c.report)
		if len(objects) > 0 || err != nil {
			return len(objects) > 0, err
		}
	}
	return false, nil
}
