apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: "{{.Name}}", namespace: default}
spec:
  controlPlaneEndpoint: {host: "{{.Address.V4}}", port: 6443}
---
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: FleetNetwork
metadata: {name: nodefleet, namespace: default}
spec:
  clusterSelector:
    matchLabels: {fleet: nodefleet}
  agents:
    replicas: 1
    clustersetDNS: {mode: auto}
  clusters:
  - name: "{{.Name}}"
    region: "{{.Region}}"
    podRanges: ["{{.Pods.V4}}", "{{.Pods.V6}}"]
    nodeRanges: ["{{.NodeSubnet.V4}}", "{{.NodeSubnet.V6}}"]
{{- if .Overlay}}
    defaultEndpoints: nodes
{{- end}}
