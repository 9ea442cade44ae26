package lifecycle

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// Certificate is one certificate of a cluster. Those of the authorities have no host.
type Certificate struct {
	Host    string    `json:"host,omitempty"`
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`

	lifetime time.Duration
}

// Certificates lists a cluster's certificates, the first to expire first.
func (o Operator) Certificates(ctx context.Context, name string) ([]Certificate, error) {
	ctx, r, err := o.openRunning(ctx, name, "", everyHost)
	if err != nil {
		return nil, err
	}
	defer r.close()
	certificates, found := r.listCertificates(ctx)
	for _, h := range r.where((*host).wasStarted, not((*host).hasSession)) {
		found = append(found, *h.down)
	}
	return certificates, failed(ctx, "some certificates are not listed", found)
}

func (r *run) listCertificates(ctx context.Context) ([]Certificate, problem.List) {
	if r.onFleet() {
		return r.fleetCertificates(ctx)
	}
	var mu sync.Mutex
	byHost := map[string]map[string]string{}
	unread := survey(r.where((*host).hasSession, (*host).wasStarted), func(h *host) problem.List {
		texts, err := h.agent.Certificates(ctx)
		if err != nil {
			return h.fault("certificates", err, "")
		}
		mu.Lock()
		defer mu.Unlock()
		byHost[h.Name] = texts
		return nil
	})
	all, damaged := r.parseCertificates(byHost)
	return all, append(unread, damaged...)
}

// parseCertificates takes each host's certificates by name, and adds the authorities'.
func (r *run) parseCertificates(byHost map[string]map[string]string) (all []Certificate, found problem.List) {
	describe := func(host, name string, parsed *x509.Certificate) Certificate {
		return Certificate{Host: host, Name: name, Expires: parsed.NotAfter, lifetime: pki.Lifetime(parsed)}
	}
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		for name, text := range byHost[host] {
			if parsed, err := pki.ParseCertificate(text); err != nil {
				found = append(found, problem.Problem{Host: host, Component: "certificate " + name, Cause: "it is damaged", Next: "run " + r.command("rotate certificates")})
			} else {
				all = append(all, describe(host, name, parsed))
			}
		}
	}
	for _, authority := range slices.Sorted(maps.Keys(r.entry.Keys.Authorities)) {
		if parsed, err := pki.ParseCertificate(r.entry.Keys.Signer(authority).Certificate); err == nil {
			all = append(all, describe("", authority+"-ca", parsed))
		}
	}
	slices.SortFunc(all, func(a, b Certificate) int {
		return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Name, b.Name))
	})
	return all, found
}

// certificateProblems reports what has expired, and what an agent should have renewed by now.
func (r *run) certificateProblems(certificates []Certificate, found problem.List) (_ problem.List, expired bool) {
	for _, c := range certificates {
		p := problem.Problem{Host: c.Host, Component: "certificate " + c.Name, Next: "run " + r.command("rotate certificates")}
		switch left, date := time.Until(c.Expires), c.Expires.UTC().Format("2006-01-02 15:04 MST"); {
		case left <= 0:
			p.Cause, expired = "it expired on "+date, true
		case c.Host == "" && left < pki.LeafLifetime:
			p.Cause, p.Warning, p.Next = "it expires on "+date, true, "move the workloads to a new cluster before then"
		case c.Host != "" && left < c.lifetime/4:
			p.Cause, p.Warning = "it expires on "+date+", and the host's agent has not renewed it", true
		default:
			continue
		}
		found = append(found, p)
	}
	return found, expired
}

// RotateCertificates gives every host new keys and certificates, and changes nothing else.
// It needs only SSH, so it works when the old ones have expired.
func (o Operator) RotateCertificates(ctx context.Context, options ApplyOptions) (*Preview, error) {
	return o.apply(ctx, "rotate certificates", &application{ApplyOptions: options, rotate: true})
}

// onlyCertificates leaves of a config what a rotation touches.
func onlyCertificates(config nodeapi.Config) nodeapi.Config {
	return nodeapi.Config{Format: config.Format, Partial: true, Certificates: config.Certificates, Units: config.Units}
}

// dueCertificate is a certificate that must be signed, and why.
type dueCertificate struct {
	nodeapi.Certificate
	reason error
}

func (r *run) certificateLifetime() time.Duration {
	return r.desired.Spec.CertificateLifetime.Or(pki.LeafLifetime)
}

func (r *run) dueCertificates(h *host, config nodeapi.Config) (due []dueCertificate) {
	now := time.Now()
	for _, certificate := range config.Certificates {
		have := h.plan.Certificates[certificate.Name]
		reason := r.entry.Keys.Check(have, certificate.Profile, now)
		if parsed, err := pki.ParseCertificate(have); err == nil && reason == nil {
			switch {
			case r.freshKeys:
				reason = errors.New("it gets a new key")
			case pki.Lifetime(parsed) > r.certificateLifetime()+time.Minute:
				reason = fmt.Errorf("it lasts longer than %s", r.certificateLifetime())
			}
		}
		// However short its life, one that this run signed is the agent's to renew.
		if reason != nil && (!h.signed[certificate.Name] || have == "") {
			due = append(due, dueCertificate{certificate, reason})
		}
	}
	return due
}

// issuerFor lists, for the control plane's agents, what each member may be given.
func (r *run) issuerFor(config spec.Config) *nodeapi.Issuer {
	issuer := &nodeapi.Issuer{
		Format: nodeapi.Format, Authorities: r.entry.Keys.Authorities, Lifetime: r.certificateLifetime(), Members: map[string]nodeapi.IssuerMember{},
	}
	for _, h := range r.where((*host).inCluster) {
		certificates := h.config.Certificates
		if !h.chosen {
			certificates = nodeconfig.For(specFor(r.desired, config, h), h.machine, nil).Certificates
		}
		issuer.Members[h.Name] = nodeapi.IssuerMember{Addresses: h.machine.Addresses(), Certificates: certificates}
	}
	return issuer
}
