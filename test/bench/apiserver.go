//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/wait"
)

const bareKubeconfig = `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}], users: [{name: a, user: {token: bench}}]}`

// startAPIServer runs etcd and an API server on the lab's loopback until the context ends. No controller or node reacts to what they hold.
func startAPIServer(ctx context.Context, dir string) (client kubernetes.Interface, kubeconfig string, err error) {
	mirror, err := readMirror()
	if err != nil {
		return nil, "", err
	}
	etcd, etcdErr := mirror.find(assets.Etcd, "")
	server, serverErr := mirror.find(assets.KubeAPIServer, newVersion)
	keys, keysErr := pki.NewKeys(time.Now())
	if err := errors.Join(etcdErr, serverErr, keysErr); err != nil {
		return nil, "", err
	}
	for name, content := range map[string]string{"kubeconfig": bareKubeconfig, "tokens": "bench,bench,1,system:masters\n", "accounts.key": keys.ServiceAccount[0]} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for _, script := range []string{
		`tar -xzf "$1" --strip-components=1; exec ./etcd --unsafe-no-fsync 2>etcd.log`,
		`install "$2" kube-apiserver; exec ./kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=. --bind-address=127.0.0.1 --advertise-address=192.0.2.1 \
			--endpoint-reconciler-type=none --token-auth-file=tokens --service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=bench \
			--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key 2>apiserver.log`,
	} {
		command := exec.CommandContext(ctx, "sh", "-ec", script, "sh", etcd.Path, server.Path)
		command.Dir, command.Stderr = dir, os.Stderr
		err = errors.Join(err, command.Start())
	}
	kubeconfig = filepath.Join(dir, "kubeconfig")
	config, configErr := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err = errors.Join(err, configErr); err != nil {
		return nil, "", err
	}
	config.QPS = -1
	if client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, "", err
	}
	return client, kubeconfig, wait.Until(ctx, wait.Condition{What: fmt.Sprint("the API server in ", dir), Limit: 2 * time.Minute, Check: func(ctx context.Context) error {
		return client.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}})
}
