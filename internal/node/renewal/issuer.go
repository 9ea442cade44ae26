// Package renewal keeps a machine's certificates valid. Agents on the control plane
// sign, and the others ask them over mutual TLS.
//
// Within Slipway it may import nodeapi, kubeapi, pki, wait and node/system.
package renewal

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
)

// Path is where an issuer takes renewals.
const Path = "/renew"

// publicKeys maps the names of certificates to keys in PKIX form. It is all that a
// request holds: what a certificate says comes from the issuer's own list.
type publicKeys map[string][]byte

func readIssuer() (issuer nodeapi.Issuer, err error) {
	err = system.ReadJSON(nodeapi.IssuerPath, &issuer)
	return issuer, err
}

// Sign certifies those of the keys that a member may have.
func Sign(issuer nodeapi.Issuer, member string, keys map[string][]byte) (map[string]string, error) {
	authorities, signed := pki.Keys{Authorities: issuer.Authorities}, map[string]string{}
	for _, certificate := range issuer.Members[member].Certificates {
		der, asked := keys[certificate.Name]
		if !asked {
			continue
		}
		key, err := x509.ParsePKIXPublicKey(der)
		if err != nil {
			return nil, fmt.Errorf("reading the public key of %s: %w", certificate.Name, err)
		}
		if signed[certificate.Name], err = authorities.Sign(certificate.Profile, key, time.Now(), issuer.Lifetime); err != nil {
			return nil, err
		}
	}
	if len(signed) == 0 {
		return nil, fmt.Errorf("%s may have none of these certificates", member)
	}
	return signed, nil
}

// caller returns the member that a request comes from. The address tells it from a
// machine that once had its name.
func caller(issuer nodeapi.Issuer, r *http.Request) (string, error) {
	name, isAgent := strings.CutPrefix(r.TLS.PeerCertificates[0].Subject.CommonName, nodeapi.AgentUserPrefix)
	member, current := issuer.Members[name]
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	switch {
	case !isAgent || !current:
		return "", errors.New("the caller is not the agent of a current member")
	case err != nil || !slices.Contains(member.Addresses, from.Addr().Unmap()):
		return "", fmt.Errorf("%s is not an address of the member %s", from.Addr(), name)
	}
	return name, nil
}

func handler(read func() (nodeapi.Issuer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var (
			name   string
			keys   publicKeys
			signed map[string]string
		)
		issuer, err := read()
		if err == nil {
			name, err = caller(issuer, r)
		}
		if err == nil {
			err = json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10)).Decode(&keys)
		}
		if err == nil {
			signed, err = Sign(issuer, name, keys)
		}
		if err != nil {
			slog.Warn("refused a renewal", "from", r.RemoteAddr, "cause", err)
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		slog.Info("renewed certificates", "member", name, "count", len(signed))
		_ = json.NewEncoder(w).Encode(signed) // a caller that has gone asks again
	}
}

// Serve signs for the other members until the context ends.
func Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	trust, err := system.Transport(pki.KubernetesCA, "")
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler(readIssuer), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second,
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: trust.TLSClientConfig.RootCAs,
			SessionTicketsDisabled: true,
			// Only the control plane has a certificate for the name "kubernetes".
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
				return system.KeyPair(nodeapi.APIServerCertificate)
			},
		},
	}
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ServeTLS(listener, "", ""); ctx.Err() == nil {
		return err
	}
	return nil
}
