//go:build linux

package daemon

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/node/upkeep"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
)

func (j *jobs) startMetrics(ctx context.Context, config nodeapi.AgentConfig) {
	const name = "metrics"
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		gauges(w, "slipway_certificate_expiry_timestamp_seconds", "When a certificate of this machine ends.", "certificate", certificateEnds())
		gauges(w, "slipway_agent_task_healthy", "Whether the last run of one of the agent's tasks worked.", "task", j.health())
		if config.ControlPlane {
			age, interval, failing := upkeep.BackupAge(r.Context())
			gauge(w, "slipway_backup_age_seconds", "Time since this machine's last scheduled backup, or since its schedule began.", int64(age.Seconds()))
			gauge(w, "slipway_backup_interval_seconds", "How often a backup is due.", int64(interval.Seconds()))
			gauge(w, "slipway_backup_failing", "Whether the backup that is due could not be taken or stored.", truth(failing))
		}
	})
	j.start(ctx, name, time.Second, nil, func(ctx context.Context) error {
		// The firewall admits the cluster alone.
		listener, err := net.Listen("tcp4", fmt.Sprint(":", nodeapi.PortAgentMetrics))
		if err != nil {
			return err
		}
		j.set(name, nil)
		server := &http.Server{Handler: routes, ReadHeaderTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
		defer context.AfterFunc(ctx, func() { server.Close() })()
		return server.Serve(listener)
	})
}

func (j *jobs) health() map[string]int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	healthy := map[string]int64{}
	for name, err := range j.problems {
		healthy[name] = truth(err == nil)
	}
	return healthy
}

// certificateEnds gives one that cannot be read the time 0, so that it raises the same alert as one that has ended.
func certificateEnds() map[string]int64 {
	ends := map[string]int64{}
	files, _ := filepath.Glob(nodeapi.CertificatePath("*")) // The pattern is valid.
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".crt")
		content, _ := os.ReadFile(file)
		ends[name] = 0
		if certificate, err := pki.ParseCertificate(string(content)); err == nil {
			ends[name] = certificate.NotAfter.Unix()
		}
	}
	return ends
}

func truth(is bool) int64 {
	if is {
		return 1
	}
	return 0
}

const gaugeHead = "# HELP %s %s\n# TYPE %[1]s gauge\n"

func gauge(w io.Writer, name, help string, value int64) {
	fmt.Fprintf(w, gaugeHead+"%[1]s %[3]d\n", name, help, value)
}

func gauges(w io.Writer, name, help, label string, values map[string]int64) {
	fmt.Fprintf(w, gaugeHead, name, help)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(w, "%s{%s=%q} %d\n", name, label, key, values[key])
	}
}
