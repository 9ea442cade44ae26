//go:build linux

package node

import (
	"context"
	"io"

	"github.com/slipway/slipway/internal/nodeapi"
)

// Machine gives an agent that configures its own machine the calls of a session.
type Machine struct{ session session }

// NewMachine returns the machine that the agent runs on.
func NewMachine() *Machine { return &Machine{session{leavesEtcdStart: true}} }

// Claim marks the machine as a cluster's.
func (m *Machine) Claim(ctx context.Context, identity nodeapi.Identity) error {
	if current, err := readIdentity(); err != nil || current == identity {
		return err
	}
	_, err := claim(ctx, nodeapi.Claim{Identity: identity})
	return err
}

// InstallPrograms installs those of the programs that are missing.
func (m *Machine) InstallPrograms(ctx context.Context, programs []nodeapi.Program) error {
	_, err := installPrograms(ctx, programs)
	return err
}

// InstallAsset verifies and unpacks what open returns, unless the machine has the asset.
func (m *Machine) InstallAsset(ctx context.Context, asset nodeapi.Asset, open func() (io.ReadCloser, error)) error {
	if hasAsset(asset) {
		return nil
	}
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	return receiveAsset(ctx, asset, content)
}

// PublicKeys makes the keys that the machine lacks, and returns them in PKIX form by name.
func (m *Machine) PublicKeys(ctx context.Context, request nodeapi.KeysRequest) (map[string][]byte, error) {
	return publicKeys(ctx, request)
}

// Certificates returns those of the certificates that the machine has with their keys.
func (m *Machine) Certificates(wanted []nodeapi.Certificate) map[string]string {
	return usableCertificates(wanted)
}

// Apply makes the machine match a config. It does not wait for the services.
func (m *Machine) Apply(ctx context.Context, request nodeapi.Apply) error {
	m.session.changing.Lock()
	defer m.session.changing.Unlock()
	_, err := m.session.apply(ctx, request)
	return err
}

// Units returns the condition of all services.
func (m *Machine) Units(ctx context.Context) ([]nodeapi.UnitStatus, error) {
	return m.session.units(ctx, nodeapi.UnitsRequest{})
}

// Log returns the lines of a service's log that tell why it fails.
func (m *Machine) Log(ctx context.Context, unit string) ([]string, error) { return unitLog(ctx, unit) }

// AllCertificates returns every certificate that has a key of the machine's own, by name.
func (m *Machine) AllCertificates(ctx context.Context) (map[string]string, error) {
	return certificates(ctx, struct{}{})
}
