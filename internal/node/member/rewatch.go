//go:build linux

package member

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/wait"
)

// restartAfterRestores starts again what watches the API, so that it keeps nothing that the backup lacks. Above
// all, a kubelet registers its Node only when it starts. A restore shows as a leap of the cluster's revision,
// so a machine needs no word of it, and one that starts later does nothing.
func (k *Keeper) restartAfterRestores(ctx context.Context) {
	const interval, eager = 15 * time.Second, 2 * time.Second
	var last int64
	for pause := eager; wait.Sleep(ctx, pause); {
		revision, err := k.clusterRevision(ctx)
		if pause = interval; err != nil {
			pause = eager
			continue
		}
		if last != 0 && revision-last >= etcddata.LeastBump/2 {
			slog.Info("the cluster was restored, so what watches it starts again")
			if err := systemctl(ctx, []string{"try-restart", "--no-block"}, "kubelet", "kube-proxy", "slipway-node"); err != nil {
				slog.Error("restarting after a restore", "error", err)
				continue
			}
		}
		last = revision
	}
}

func (k *Keeper) clusterRevision(ctx context.Context) (int64, error) {
	transport, err := system.Transport(pki.KubernetesCA, nodeapi.AgentCertificate)
	if err != nil {
		return 0, err
	}
	defer transport.CloseIdleConnections()
	var list struct {
		Metadata struct {
			ResourceVersion int64 `json:",string"`
		}
	}
	api := kubeapi.New(&http.Client{Transport: transport, Timeout: 2 * answerLimit}, system.LocalURL(nodeapi.PortBalancer))
	err = api.Get(ctx, kubeapi.Nodes+"?fieldSelector="+url.QueryEscape("metadata.name="+k.Identity.Instance), &list)
	return list.Metadata.ResourceVersion, err
}
