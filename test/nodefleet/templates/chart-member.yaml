apiVersion: v1
kind: Namespace
metadata:
  name: "fleet-member-{{.Name}}"
  annotations:
    networking.fleet.azure.com/region: "{{.Region}}"
    networking.fleet.azure.com/pod-ranges: "{{.Pods}}"
    networking.fleet.azure.com/node-ranges: "{{.NodeSubnet}}"
{{- if .Overlay}}
    # The chart finds the overlay by itself, from the nodes' label.
    networking.fleet.azure.com/endpoints: nodes
{{- end}}
---
apiVersion: cluster.kubernetes-fleet.io/v1beta1
kind: InternalMemberCluster
metadata: {name: "{{.Name}}", namespace: "fleet-member-{{.Name}}"}
spec: {state: Join, heartbeatPeriodSeconds: 10}
