package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/node/renewal"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
)

// Issuer signs for the cluster's workers.
type Issuer struct {
	ClusterID, Account string
	AWS                *awsapi.Client
	Folder             pull.Folder
	Keys               pki.Keys
	Lifetime           time.Duration
	// Certificates returns what a worker may have.
	Certificates func(awsapi.Instance) []nodeapi.Certificate
	// OldestMinor returns Y of the oldest Kubernetes 1.Y on the control plane.
	OldestMinor func(context.Context) (int, error)
	// Serving returns the issuer's own certificate, which has the name "kubernetes".
	Serving func() (*tls.Certificate, error)

	limits limits
	roles  roles
}

// Serve takes joins and renewals until the context ends.
func (s *Issuer) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(s.Keys.Bundle(pki.KubernetesCA)))
	mux := http.NewServeMux()
	mux.Handle("POST "+Path, s.handle("join", s.join))
	mux.Handle("POST "+renewal.Path, s.handle("renewal", s.renew))
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: exchangeLimit, MaxHeaderBytes: 8 << 10,
		// Every node opens and closes a connection every few seconds, to see that this machine is there.
		ErrorLog: log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: trusted, SessionTicketsDisabled: true,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.Serving() },
		},
	}
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ServeTLS(listener, "", ""); ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *Issuer) handle(what string, sign func(*http.Request, netip.Addr) (map[string]string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		remote, _ := netip.ParseAddrPort(r.RemoteAddr) // without an address, it is no instance's
		from := remote.Addr().Unmap()
		if !s.limits.admit(from) {
			http.Error(w, "too many requests from "+from.String(), http.StatusTooManyRequests)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), exchangeLimit-5*time.Second)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, longestBody)
		signed, err := sign(r.WithContext(ctx), from)
		if err != nil {
			status := http.StatusServiceUnavailable
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				status = refusal.Status
			}
			slog.Warn("refused a "+what, "from", from, "cause", err)
			http.Error(w, err.Error(), status)
			return
		}
		slog.Info("signed a "+what, "from", from)
		_ = json.NewEncoder(w).Encode(signed) // a caller that has gone asks again
	}
}

func (s *Issuer) join(r *http.Request, from netip.Addr) (map[string]string, error) {
	ctx := r.Context()
	var request Request
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, refuse(http.StatusBadRequest, "the request cannot be read: %v", err)
	}
	bound, err := Bound(s.ClusterID, request.Keys, *r.TLS)
	if err != nil {
		return nil, err
	}
	instance, err := s.identify(ctx, request.Proof, bound, from)
	if err != nil {
		return nil, err
	}
	oldest, err := s.OldestMinor(ctx)
	if err != nil {
		return nil, fmt.Errorf("finding the control plane's version: %w", err)
	}
	if request.Minor > oldest {
		return nil, refuse(http.StatusTooEarly, "this worker has Kubernetes 1.%d, and waits while a control-plane instance has 1.%d", request.Minor, oldest)
	}
	signed, err := s.sign(instance, request.Keys)
	if err != nil {
		return nil, err
	}
	if err := s.recordJoin(ctx, instance.ID, request.Keys); err != nil {
		return nil, err
	}
	return signed, nil
}

// renew also serves an instance that has left its group, and waits to be drained.
func (s *Issuer) renew(r *http.Request, from netip.Addr) (map[string]string, error) {
	var name string
	if len(r.TLS.VerifiedChains) > 0 {
		name = r.TLS.PeerCertificates[0].Subject.CommonName
	}
	id, isAgent := strings.CutPrefix(name, nodeapi.AgentUserPrefix)
	if !isAgent {
		return nil, refuse(http.StatusForbidden, "the caller is not the agent of a node")
	}
	var keys Keys
	if err := json.NewDecoder(r.Body).Decode(&keys); err != nil {
		return nil, refuse(http.StatusBadRequest, "the request cannot be read: %v", err)
	}
	instance, err := s.worker(r.Context(), id, from)
	if err != nil {
		return nil, err
	}
	signed, err := s.sign(instance, keys)
	// After a rotation, the new keys are those with which it may join again.
	if err == nil && len(signed) == len(s.Certificates(instance)) {
		err = s.bucket().Put(r.Context(), s.recordKey(id), newRecord(keys))
	}
	return signed, err
}

func (s *Issuer) sign(instance awsapi.Instance, keys Keys) (map[string]string, error) {
	signed, err := renewal.Sign(nodeapi.Issuer{
		Authorities: s.Keys.Authorities, Lifetime: s.Lifetime,
		Members: map[string]nodeapi.IssuerMember{instance.ID: {Certificates: s.Certificates(instance)}},
	}, instance.ID, keys)
	if err != nil {
		return nil, refuse(http.StatusForbidden, "%v", err)
	}
	return signed, nil
}

// record says that an instance has joined.
type record struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// Keys is the sha256 of its public keys.
	Keys string `json:"keys"`
}

func newRecord(keys Keys) []byte {
	content, _ := json.Marshal(record{pull.Format, time.Now().UTC(), keys.digest()}) // it cannot fail
	return content
}

func (s *Issuer) bucket() *awsapi.Bucket { return s.AWS.Bucket(s.Folder.Bucket, s.Folder.Region) }

func (s *Issuer) recordKey(id string) string { return s.Folder.Key(pull.Records, pull.JoinedPrefix+id) }

// recordJoin lets the first keys of an instance win, at whichever issuer. So a pod that can use
// its node's role does not get the node's certificates, while a worker that lost a reply does.
func (s *Issuer) recordJoin(ctx context.Context, id string, keys Keys) error {
	err := s.bucket().PutIf(ctx, s.recordKey(id), newRecord(keys), "")
	if !errors.Is(err, awsapi.ErrChanged) {
		return err
	}
	var first record
	content, _, err := s.bucket().Get(ctx, s.recordKey(id))
	if err == nil {
		err = json.Unmarshal(content, &first)
	}
	if err != nil {
		return fmt.Errorf("reading the record of %s's join: %w", id, err)
	}
	if first.Keys != keys.digest() {
		return refuse(http.StatusConflict, "%s has joined already, with other keys", id)
	}
	return nil
}
