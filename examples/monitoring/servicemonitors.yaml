# For the Prometheus operator, 0.76 or later. Its Prometheus needs `serviceDiscoveryRole: EndpointSlice`,
# the right to list EndpointSlices in kube-system, and the right to get the URL /metrics.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: slipway-services, namespace: kube-system}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {slipway/optional: monitoring}
  endpoints:
  # etcd, kube-proxy and slipway-node
  - port: http-metrics
  # kube-controller-manager and kube-scheduler
  - port: https-metrics
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig: {caFile: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}
