# For the Prometheus operator. Without it, what is below spec is a file of rules.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: slipway, namespace: kube-system}
spec:
  groups:
  - name: slipway
    rules:
    - alert: ServiceDown
      expr: up{job=~"etcd|kube-controller-manager|kube-scheduler|kube-proxy|slipway-node"} == 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer; run slipway validate cluster"}
    - alert: EtcdHasNoLeader
      expr: etcd_server_has_leader == 0
      for: 1m
      labels: {severity: critical}
      annotations: {summary: "etcd at {{ $labels.instance }} is not part of a quorum; run slipway validate cluster"}
    - alert: EtcdNearlyFull
      expr: etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes > 0.8
      for: 10m
      labels: {severity: critical}
      annotations: {summary: "etcd at {{ $labels.instance }} will soon refuse writes; delete objects that are not needed"}
    - alert: BackupOverdue
      expr: slipway_backup_age_seconds > 2 * slipway_backup_interval_seconds
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "{{ $labels.instance }} has missed a backup; run slipway validate cluster"}
    - alert: BackupFailing
      expr: slipway_backup_failing == 1
      for: 30m
      labels: {severity: warning}
      annotations: {summary: "{{ $labels.instance }} cannot take or store its backup; run slipway validate cluster"}
    # Agents renew at half of a certificate's life. Shorten this if certificateLifetime is under 60 days.
    - alert: CertificateEndsSoon
      expr: slipway_certificate_expiry_timestamp_seconds - time() < 21 * 86400
      for: 1h
      labels: {severity: critical}
      annotations: {summary: "{{ $labels.certificate }} on {{ $labels.instance }} was not renewed; run slipway rotate certificates"}
    - alert: AgentTaskFailing
      expr: slipway_agent_task_healthy == 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "the agent at {{ $labels.instance }} cannot keep its {{ $labels.task }}; read journalctl -u slipway-node there"}
