# Slipway's cloud controller for a cluster on Hetzner. It reads the Secrets kube-system/hcloud and
# kube-system/hetzner-cloud-controller-manager, whichever exist.
# `make push-image REGISTRY=...` writes a copy of this file with your image.
apiVersion: v1
kind: ServiceAccount
metadata: {name: slipway-cloud-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: slipway-cloud-controller}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes/status, services/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
# Its UID is the cluster's ID.
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: slipway-cloud-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-cloud-controller}
subjects: [{kind: ServiceAccount, name: slipway-cloud-controller, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: slipway-cloud-controller, namespace: kube-system}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [hcloud, hetzner-cloud-controller-manager], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cloud-controller-manager, slipway-cloud-controller-robot], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: slipway-cloud-controller, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slipway-cloud-controller}
subjects: [{kind: ServiceAccount, name: slipway-cloud-controller, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: slipway-cloud-controller, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: slipway-cloud-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: slipway-cloud-controller}
    spec:
      serviceAccountName: slipway-cloud-controller
      priorityClassName: system-cluster-critical
      # The pod network and the cluster's DNS may wait for this controller.
      hostNetwork: true
      dnsPolicy: Default
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
            - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
            - matchExpressions: [{key: node-role.kubernetes.io/controlplane, operator: Exists}]
      containers:
      - name: controller
        image: localhost/slipway-cloud-controller:dev
        args:
        - --cloud-provider=hetzner
        - --secret=hcloud,hetzner-cloud-controller-manager
        # For a route to each node's pods in the Secret's network, add --cluster-cidr=RANGE.
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 6447, path: /healthz}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 20m, memory: 64Mi}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
