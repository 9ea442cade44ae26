// Package pki makes a cluster's authorities and signs certificates with them.
//
// It imports no other package of Slipway.
package pki

// Names of the authorities.
const (
	KubernetesCA = "kubernetes"
	EtcdCA       = "etcd"
	FrontProxyCA = "front-proxy"
)

// Keys are all the secrets of a cluster. Each is a list, so that it can be
// rotated: the first item signs or encrypts, and all of them are trusted.
type Keys struct {
	Authorities map[string][]KeyPair `json:"authorities"`
	// ServiceAccount holds the PEM private keys that sign tokens.
	ServiceAccount []string `json:"serviceAccount"`
	// Encryption holds the keys that encrypt Secrets in etcd.
	Encryption []EncryptionKey `json:"encryption"`
	// SSH is the PEM private key with which Slipway logs in to machines that it creates.
	SSH string `json:"ssh"`
	// BackupStore is the credential with which the control plane uploads backups.
	BackupStore StoreCredential `json:"backupStore,omitzero"`
	// CloudCredential is the cluster's own login to its cloud, in that cloud's form.
	// It is not the operator's, and only a rotation replaces it.
	CloudCredential []byte `json:"cloudCredential,omitempty"`
	// RegistryPasswords holds those with which nodes pull images, by host.
	RegistryPasswords map[string]string `json:"registryPasswords,omitempty"`
}

// StoreCredential opens an S3 bucket.
type StoreCredential struct {
	AccessKeyID     string `json:"accessKeyID,omitempty"`
	SecretAccessKey string `json:"secretAccessKey,omitempty"`
	Endpoint        string `json:"endpoint,omitempty"`
	Region          string `json:"region,omitempty"`
}

// KeyPair is a PEM certificate and its PEM private key.
type KeyPair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// EncryptionKey is a named 32-byte key. etcd stores the name beside each value.
type EncryptionKey struct {
	Name   string `json:"name"`
	Secret []byte `json:"secret"`
}
