package renewal

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/wait"
)

// Keep renews the machine's certificates until the context ends.
func Keep(ctx context.Context, config nodeapi.AgentConfig) {
	for pause := time.Duration(0); wait.Sleep(ctx, pause); {
		var due publicKeys
		if due, pause = dueKeys(config, time.Now()); len(due) == 0 {
			continue
		}
		if err := renew(ctx, config, due); err != nil && ctx.Err() == nil {
			slog.Error("renewing certificates", "error", err)
		}
	}
}

// renewalPoint is the share of a certificate's life after which a machine renews it:
// 40 to 50 percent, so that machines that were set up together restart things apart.
func renewalPoint(machine string) float64 {
	return 0.4 + float64(crc32.ChecksumIEEE([]byte(machine))%100)/1000
}

// dueKeys returns the keys of the certificates to renew, and when to look again.
func dueKeys(config nodeapi.AgentConfig, now time.Time) (due publicKeys, pause time.Duration) {
	due, pause = publicKeys{}, 10*time.Minute
	for name := range config.Renewal.Certificates {
		pair, err := system.KeyPair(name)
		if err != nil {
			continue // an apply is making it, or will report it
		}
		leaf := pair.Leaf
		life := pki.Lifetime(leaf)
		pause = min(pause, max(life/30, time.Second))
		if leaf.NotAfter.Sub(now).Seconds() < life.Seconds()*(1-renewalPoint(config.Name)) {
			due[name], _ = x509.MarshalPKIXPublicKey(leaf.PublicKey) // it was just parsed from that form
		}
	}
	return due, pause
}

func renew(ctx context.Context, config nodeapi.AgentConfig, due publicKeys) error {
	signed, err := Ask(ctx, config, due)
	if err != nil {
		return err
	}
	var units []string
	for name := range due {
		if pair, err := system.KeyPair(name); err != nil || !sameKeyAndLater(pair.Leaf, signed[name]) {
			delete(due, name)
			continue
		}
		if err := system.WriteFile(nodeapi.CertificatePath(name), []byte(signed[name]), 0o644); err != nil {
			return err
		}
		for _, unit := range config.Renewal.Certificates[name] {
			units = append(units, unit+".service")
		}
	}
	slog.Info("renewed certificates", "names", slices.Sorted(maps.Keys(due)))
	if len(units) == 0 {
		return nil
	}
	// This agent may be among them, so the command must not end with it.
	_, err = system.Run(ctx, "", append([]string{"systemd-run", "--quiet", "--collect", "systemctl", "try-restart"}, slices.Compact(slices.Sorted(slices.Values(units)))...)...)
	return err
}

// sameKeyAndLater is false for a certificate that was rotated meanwhile, and for one that
// gains nothing because its authority ends.
func sameKeyAndLater(have *x509.Certificate, renewedPEM string) bool {
	renewed, err := pki.ParseCertificate(renewedPEM)
	return err == nil && slices.Equal(renewed.RawSubjectPublicKeyInfo, have.RawSubjectPublicKeyInfo) && renewed.NotAfter.After(have.NotAfter)
}

// Ask returns certificates for public keys, by name. A control-plane machine signs its own,
// so an expired certificate is no obstacle there.
func Ask(ctx context.Context, config nodeapi.AgentConfig, due map[string][]byte) (signed map[string]string, err error) {
	if config.ControlPlane {
		issuer, err := readIssuer()
		if err != nil {
			return nil, err
		}
		return Sign(issuer, config.Name, due)
	}
	transport, err := system.Transport(pki.KubernetesCA, nodeapi.AgentCertificate)
	if err != nil {
		return nil, err
	}
	transport.TLSClientConfig.ServerName, transport.DisableKeepAlives = "kubernetes", true
	for _, address := range config.Renewal.Issuers {
		failure := kubeapi.New(&http.Client{Transport: transport, Timeout: 5 * time.Second}, "https://"+address).Create(ctx, Path, due, &signed)
		if failure == nil {
			return signed, nil
		}
		err = errors.Join(err, fmt.Errorf("%s: %w", address, failure))
	}
	return nil, err
}
