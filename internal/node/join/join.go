// Package join is how a worker that holds no secret gets its certificates. It proves through
// STS which instance it is, and a control-plane agent signs what that instance may have.
//
// Within Slipway it may import awsapi, nodeapi, pki, pull and node/renewal.
package join

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
)

// Path is where the issuer takes a Request.
const Path = "/join"

const (
	exchangeLimit = 30 * time.Second
	longestBody   = 64 << 10
)

// Keys maps the names of certificates to public keys in PKIX form.
type Keys map[string][]byte

func (k Keys) digest() string {
	content, _ := json.Marshal(k) // it sorts the names, and cannot fail
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Request names no node: what a certificate says comes from the cloud.
type Request struct {
	Keys Keys `json:"keys"`
	// Minor is Y of the worker's Kubernetes 1.Y.
	Minor int          `json:"minor"`
	Proof awsapi.Proof `json:"proof"`
}

// Refusal is an issuer's answer that is no success.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(status int, format string, arguments ...any) error {
	return &Refusal{status, fmt.Sprintf(format, arguments...)}
}

// Bound returns the headers that a proof must cover. It is thus good for one cluster, one
// set of keys and one connection, and useless to whoever sees it.
func Bound(clusterID string, keys Keys, connection tls.ConnectionState) (map[string]string, error) {
	material, err := connection.ExportKeyingMaterial("EXPORTER-slipway-join", nil, 32)
	return map[string]string{
		"X-Slipway-Cluster": clusterID, "X-Slipway-Keys": keys.digest(), "X-Slipway-Connection": hex.EncodeToString(material),
	}, err
}

// Worker asks for certificates.
type Worker struct {
	ClusterID string
	// CA is the bundle against which it checks an issuer.
	CA    string
	AWS   *awsapi.Client
	Minor int
}

// Secure checks that the other end of a connection is the cluster's control plane, which alone
// has a certificate for the name "kubernetes".
func (w Worker) Secure(ctx context.Context, conn net.Conn) (*tls.Conn, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(w.CA)) {
		return nil, errors.New("the cluster's CA is damaged")
	}
	secure := tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: "kubernetes", MinVersion: tls.VersionTLS13})
	return secure, secure.HandshakeContext(ctx)
}

// Join asks the issuer at the other end of a connection, and returns certificates by name.
func (w Worker) Join(ctx context.Context, conn net.Conn, keys Keys) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	secure, err := w.Secure(ctx, conn)
	if err != nil {
		return nil, err
	}
	bound, err := Bound(w.ClusterID, keys, secure.ConnectionState())
	if err != nil {
		return nil, err
	}
	proof, err := w.AWS.Prove(ctx, bound)
	if err != nil {
		return nil, err
	}
	return Send(ctx, secure, Request{Keys: keys, Minor: w.Minor, Proof: proof})
}

// Send makes a request on the connection that its proof is for.
func Send(ctx context.Context, conn *tls.Conn, request Request) (signed map[string]string, err error) {
	body, _ := json.Marshal(request) // it holds only text, bytes and numbers
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://kubernetes"+Path, bytes.NewReader(body))
	if err == nil {
		err = post.Write(conn)
	}
	if err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), post)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, longestBody)); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, &Refusal{response.StatusCode, strings.TrimSpace(string(body))}
	}
	err = json.Unmarshal(body, &signed)
	return signed, err
}
