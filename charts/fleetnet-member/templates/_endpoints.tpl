{{/* The name of the overlay network that the cluster's nodes show, or nothing. internal/deploy/podnetwork has the same rules. */}}
{{- define "fleetnet.overlay" }}
{{- $found := "" }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- if eq (dig "metadata" "labels" "kubernetes.azure.com/podnetwork-type" "" .) "overlay" }}
{{- $found = "Azure CNI Overlay" }}
{{- else if and (dig "metadata" "labels" "kubernetes.azure.com/cluster" "" .) (dig "spec" "podCIDR" "" .) }}
{{- $found = $found | default "kubenet" }}
{{- end }}
{{- end }}
{{- $found }}
{{- end }}

{{/* What the member exports by default: pods or nodes. Without the value it keeps what it has, and a new member on an overlay exports nodes. */}}
{{- define "fleetnet.defaultEndpoints" }}
{{- $canExportNodes := ne (toString .Values.image.tag) "v0.1.0" }}
{{- $endpoints := .Values.defaultEndpoints | default "" }}
{{- if not $endpoints }}
{{- $agent := lookup "apps/v1" "Deployment" .Release.Namespace "fleetnet-member-net" }}
{{- range dig "spec" "template" "spec" "containers" (list) $agent }}
{{- if has "--default-endpoints=nodes" (.args | default list) }}
{{- $endpoints = "nodes" }}
{{- end }}
{{- end }}
{{- if and (not $agent) $canExportNodes (include "fleetnet.overlay" .) }}
{{- $endpoints = "nodes" }}
{{- end }}
{{- end }}
{{- if and (eq $endpoints "nodes") (not $canExportNodes) }}
{{- fail "agents of v0.1.0 cannot export nodes; set a later image.tag, or defaultEndpoints=pods" }}
{{- end }}
{{- $endpoints | default "pods" }}
{{- end }}

{{- define "fleetnet.endpointsNote" }}
{{- if eq (include "fleetnet.defaultEndpoints" .) "nodes" }}

The member exports its nodes' addresses. If its hub namespace declares pod ranges, that must declare the nodes' too: see docs/overlay.md.
{{- else if not .Values.defaultEndpoints }}
{{- with include "fleetnet.overlay" . }}

WARNING: the cluster uses {{ . }}, but exports its pods' addresses, which other clusters cannot reach; set defaultEndpoints=nodes
{{- end }}
{{- end }}
{{- end }}
