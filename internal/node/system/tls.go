package system

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

// Transport trusts one of the cluster's authorities and, if one is named, presents
// one of the machine's certificates. It never uses a proxy.
func Transport(authority, certificate string) (*http.Transport, error) {
	bundle, err := os.ReadFile(nodeapi.BundlePath(authority))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("%s holds no certificate", nodeapi.BundlePath(authority))
	}
	if certificate != "" {
		// Read for each connection, so that a renewed certificate is used at once.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return KeyPair(certificate) }
	}
	return &http.Transport{
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 15 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 20 * time.Second, PingTimeout: 10 * time.Second},
	}, nil
}

// KeyPair reads one of the machine's certificates with its key.
func KeyPair(name string) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(nodeapi.CertificatePath(name), nodeapi.KeyPath(name))
	return &pair, err
}

// LocalURL returns the HTTPS address of a port on loopback.
func LocalURL(port int) string { return fmt.Sprintf("https://127.0.0.1:%d", port) }

// ErrUnhealthy is wrapped when a service answers, and says that it does not work.
var ErrUnhealthy = errors.New("not healthy")

// CheckHealth asks a health endpoint.
func CheckHealth(ctx context.Context, transport http.RoundTripper, address string, limit time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%s: %w", address, wrapped.Err)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // the status code decides
	if response.StatusCode == http.StatusOK {
		return nil
	}
	summary := kubeapi.ReplyError(response.StatusCode, body).Error()
	if response.StatusCode == http.StatusForbidden {
		summary += " (usual until a new API server has made its default roles)"
	}
	return fmt.Errorf("%w: %s", ErrUnhealthy, summary)
}
