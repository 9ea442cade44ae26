//go:build e2e && linux

package addons

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/internal/kubeapi"
	h "github.com/slipway/slipway/test/e2e/harness"
)

func example(name string, into any) {
	must(0, yaml.Unmarshal(must(os.ReadFile("../../../examples/monitoring/"+name)), into))
}

// scrapeConfigs does with the example ServiceMonitor what the operator would. Debian builds
// Prometheus without Kubernetes' discovery, so the targets are read from the EndpointSlices here.
func scrapeConfigs(t *testing.T) (configs []object, targets []string) {
	var monitor struct {
		Spec struct {
			JobLabel  string
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct {
				Port, Scheme, BearerTokenFile string
				TLSConfig                     struct{ CAFile string }
			}
		}
	}
	example("servicemonitors.yaml", &monitor)
	type listed struct {
		Metadata  kubeapi.Metadata
		Endpoints []struct{ Addresses []string }
		Ports     []struct {
			Name string
			Port int
		}
	}
	list := func(kind, selector string) []listed {
		var found struct{ Items []listed }
		h.Must(t, json.Unmarshal([]byte(h.Kubectl(t, "get", kind, "-n", "kube-system", "-l", selector, "-o", "json").OK(t)), &found))
		return found.Items
	}
	var selector []string
	for key, value := range monitor.Spec.Selector.MatchLabels {
		selector = append(selector, key+"="+value)
	}
	for _, service := range list("services", strings.Join(selector, ",")) {
		for _, slice := range list("endpointslices", "kubernetes.io/service-name="+service.Metadata.Name) {
			var addresses []string
			for _, endpoint := range slice.Endpoints {
				addresses = append(addresses, fmt.Sprint(endpoint.Addresses[0], ":", slice.Ports[0].Port))
			}
			for _, how := range monitor.Spec.Endpoints {
				if how.Port != slice.Ports[0].Name {
					continue
				}
				config := object{"job_name": service.Metadata.Labels[monitor.Spec.JobLabel], "static_configs": []object{{"targets": addresses}}}
				if how.Scheme != "" {
					config["scheme"], config["bearer_token_file"], config["tls_config"] = how.Scheme, how.BearerTokenFile, object{"ca_file": how.TLSConfig.CAFile}
				}
				configs, targets = append(configs, config), append(targets, addresses...)
			}
		}
	}
	return configs, targets
}

func checkMonitoring(t *testing.T, lab *h.Lab) {
	var (
		configs []object
		targets []string
		alerts  struct{ Spec json.RawMessage }
	)
	h.Eventually(t, "every endpoint is published", func() error {
		if configs, targets = scrapeConfigs(t); len(targets) != 7 {
			return fmt.Errorf("there are %v", targets)
		}
		return nil
	})
	example("alerts.yaml", &alerts)
	config := must(json.Marshal(object{"global": object{"scrape_interval": "5s", "evaluation_interval": "2s"}, "scrape_configs": configs, "rule_files": []string{"/config/rules"}}))
	h.Create(t, fmt.Sprintf(`---
{apiVersion: v1, kind: ConfigMap, metadata: {name: prometheus}, data: {main: %q, rules: %q}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: prometheus},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:monitoring"}, subjects: [{kind: ServiceAccount, namespace: default, name: default}]}
---
{apiVersion: v1, kind: Pod, metadata: {name: prometheus, labels: {app: prometheus}}, spec: {volumes: [{name: config, configMap: {name: prometheus}}],
  containers: [{name: a, image: "images.lab.invalid/prometheus:lab", args: [--config.file=/config/main, --storage.tsdb.path=/data],
  volumeMounts: [{name: config, mountPath: /config}], readinessProbe: {httpGet: {path: /-/ready, port: 9090}, periodSeconds: 1}}]}}`, config, alerts.Spec))
	h.ReadyPods(t, "app=prometheus", 1)

	for query, want := range map[string]string{
		`count by (job) (up == 1)`:                           "etcd 1, kube-controller-manager 1, kube-proxy 2, kube-scheduler 1, slipway-node 2",
		`sum by (job) (etcd_server_has_leader)`:              "etcd 1",
		`sum by (job) (slipway_backup_age_seconds > bool 0)`: "slipway-node 1",
		`sum by (job) (slipway_backup_interval_seconds)`:     "slipway-node 3600",
		`count by (job) (slipway_certificate_expiry_timestamp_seconds{certificate="kubelet"} > time() + 86400)`: "slipway-node 2",
		`count by (job) (etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes)`:                   "etcd 1",
		`count(ALERTS) or vector(0)`: " 0",
	} {
		h.Eventually(t, query+" is "+want, func() error {
			var answer struct {
				Data struct {
					Result []struct {
						Metric struct{ Job string }
						Value  [2]any
					}
				}
			}
			reply := h.Kubectl(t, "get", "--raw", "/api/v1/namespaces/default/pods/prometheus:9090/proxy/api/v1/query?query="+url.QueryEscape(query))
			var got []string
			err := json.Unmarshal([]byte(reply.Stdout), &answer)
			for _, r := range answer.Data.Result {
				got = append(got, fmt.Sprint(r.Metric.Job, " ", r.Value[1]))
			}
			if slices.Sort(got); err != nil || strings.Join(got, ", ") != want {
				return fmt.Errorf("it is %s", reply.Output())
			}
			return nil
		})
	}
	// The test is on the machines' network, and no member of their cluster.
	for _, target := range targets {
		if connection, err := net.DialTimeout("tcp", target, 300*time.Millisecond); err == nil {
			connection.Close()
			t.Errorf("%s is open to %s", target, lab.Gateway)
		}
	}
}
