package nodeconfig

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

// Unless the spec says otherwise, each control-plane machine keeps a day of hourly backups.
const (
	DefaultBackupInterval  = time.Hour
	DefaultBackupRetention = 24 * time.Hour
)

// backups restarts nothing: the agent reads the file as it runs.
func (b *builder) backups() {
	policy := b.Spec.BackupPolicy()
	config := nodeapi.BackupConfig{
		Format: nodeapi.Format, Host: b.etcdMember(), Etcd: strings.Split(b.etcdServers(), ","),
		Header:   backup.Header{Format: backup.Format, ClusterID: b.ID, ClusterName: b.Name},
		Interval: policy.Interval.Or(DefaultBackupInterval), Retention: policy.Retention.Or(DefaultBackupRetention),
	}
	// A cloud's servers get replaced, and what is only on their disks is lost with them.
	if config.Store = policy.Store; config.Store == "" && b.StateBackups != "" && len(b.Keys.CloudCredential) > 0 {
		config.Store, config.InState = b.StateBackups, true
	}
	config.Credential = BackupCredential(config.Store, b.Keys)
	if b.pull != nil && config.Store == "" {
		config.Store, config.InState = "s3://"+b.pull.Bucket+"/"+b.pull.Backups, true
		config.Credential = backup.Credential{Role: true, Region: b.pull.Region}
	} else if b.pull != nil && strings.HasPrefix(config.Store, "s3:") && config.Credential.AccessKeyID == "" {
		config.Credential.Role = true
	}
	b.jsonFile(nodeapi.BackupConfigPath, config)
}

// BackupCredential returns what opens a backup store, and none of the other keys.
func BackupCredential(store string, keys pki.Keys) backup.Credential {
	switch s3 := keys.BackupStore; {
	case strings.HasPrefix(store, "s3:"):
		return backup.Credential{AccessKeyID: s3.AccessKeyID, SecretAccessKey: s3.SecretAccessKey, Endpoint: s3.Endpoint, Region: s3.Region}
	case strings.HasPrefix(store, "swift:"):
		return backup.Credential{Cloud: keys.CloudCredential}
	}
	return backup.Credential{}
}

// renewal restarts what reads a renewed certificate, but for etcd and the API server,
// which read theirs again by themselves.
func (b *builder) renewal(agent nodeapi.Unit) nodeapi.Renewal {
	renewal := nodeapi.Renewal{Certificates: map[string][]string{}}
	if !b.machine.Has(spec.RoleControlPlane) {
		for _, issuer := range machine.WithRole(b.Machines, spec.RoleControlPlane) {
			renewal.Issuers = append(renewal.Issuers, endpoint(issuer.AddressFrom(b.machine), nodeapi.PortIssuer))
		}
	}
	for _, certificate := range b.config.Certificates {
		readers := []string{}
		for _, unit := range append(slices.Clone(b.config.Units), agent) {
			if unit.Name != UnitEtcd && unit.Name != UnitAPIServer && slices.Contains(unit.Reads, nodeapi.CertificatePath(certificate.Name)) {
				readers = append(readers, unit.Name)
			}
		}
		renewal.Certificates[certificate.Name] = readers
	}
	return renewal
}

// apiServerRuntimeLimit restarts an API server that has run for most of a year, each
// machine's at another hour: the certificate with which it calls itself is made at its
// start, and may last only that long.
func (b *builder) apiServerRuntimeLimit() string {
	return fmt.Sprintf("RuntimeMaxSec=%dh", 300*24+crc32.ChecksumIEEE([]byte(b.machine.Name))%(30*24))
}
