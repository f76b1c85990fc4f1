{{- /*
What Azure's controllers leave for two services in the namespace shop.

  web  is exported by west and east. Both have a MultiClusterService for it; west's is served, and east's is dormant.
  api  is exported by east. west imports it with a ServiceImport of the user's, behind an internal load balancer.

The test fills in owners' UIDs, and the cloud provider's stand-in gives the derived Services their addresses.
*/ -}}

{{- define "hub" }}
{{- range .Exports }}
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: InternalServiceExport
metadata:
  name: shop-{{ .Service }}
  namespace: fleet-member-{{ .Member }}
  finalizers: [networking.fleet.azure.com/internal-svc-export-cleanup]
spec:
  ports: [{name: http, protocol: TCP, port: 80, targetPort: 8080}]
  type: ClusterIP
  weight: 1
  serviceReference: {kind: Service, {{ template "reference" . }}}
status:
  conditions: [{{ condition "Conflict" "False" "NoConflictFound" }}]
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: EndpointSliceExport
metadata:
  name: {{ template "slice name" . }}
  namespace: fleet-member-{{ .Member }}
  finalizers: [networking.fleet.azure.com/endpointsliceexport-cleanup]
spec: {{ template "slice spec" . }}
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: EndpointSliceImport
metadata:
  name: {{ template "slice name" . }}
  namespace: fleet-member-west
  finalizers: [networking.fleet.azure.com/endpointsliceimport-cleanup]
spec: {{ template "slice spec" . }}
{{- end }}
{{- range .Imports }}
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: InternalServiceImport
metadata:
  name: shop-{{ .Service }}
  namespace: fleet-member-{{ .Member }}
  {{- if .Exporters }}
  finalizers: [networking.fleet.azure.com/internalsvcimport-cleanup]
  {{- end }}
spec:
  serviceImportReference: {kind: ServiceImport, {{ template "reference" . }}}
{{- if .Exporters }}
status: {{ template "merged" . }}
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: ServiceImport
metadata:
  name: {{ .Service }}
  namespace: shop
  annotations:
    networking.fleet.azure.com/service-in-use-by: '{"MemberClusters":{"fleet-member-west":"west"}}'
  finalizers: [networking.fleet.azure.com/serviceimport-cleanup]
status: {{ template "merged" . }}
{{- end }}
{{- end }}
---
# The user's, for placement in the members.
apiVersion: networking.fleet.azure.com/v1beta1
kind: ServiceExport
metadata: {name: web, namespace: shop}
---
apiVersion: networking.fleet.azure.com/v1beta1
kind: TrafficManagerProfile
metadata:
  name: shop
  namespace: shop
  finalizers: [networking.fleet.azure.com/metrics-cleanup, networking.fleet.azure.com/traffic-manager-profile-cleanup]
spec: {resourceGroup: fleet}
status:
  dnsName: shop-shop.trafficmanager.net
  conditions: [{{ condition "Programmed" "True" "Programmed" }}]
---
apiVersion: networking.fleet.azure.com/v1beta1
kind: TrafficManagerBackend
metadata:
  name: web
  namespace: shop
  finalizers: [networking.fleet.azure.com/metrics-cleanup, networking.fleet.azure.com/traffic-manager-backend-cleanup]
spec: {profile: {name: shop}, backend: {name: web}, weight: 100}
status:
  conditions: [{{ condition "Accepted" "True" "Accepted" }}]
{{- end }}

{{- define "member" }}
{{- range .Exports }}
{{- if eq .Member $.Name }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Service }}
  namespace: shop
  {{- if eq .Service "web" }}
  annotations:
    service.beta.kubernetes.io/azure-dns-label-name: web-{{ .Member }}
    service.beta.kubernetes.io/azure-load-balancer-resource-group: MC_{{ .Member }}
  {{- end }}
spec:
  type: {{ if eq .Service "web" }}LoadBalancer{{ else }}ClusterIP{{ end }}
  selector: {app: {{ .Service }}}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: {{ .Service }}-x7k2p
  namespace: shop
  labels: {kubernetes.io/service-name: {{ .Service }}, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}
  annotations: {networking.fleet.azure.com/fleet-unique-name: {{ template "slice name" . }}}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints: [{addresses: [{{ .Pod }}], conditions: {ready: true}}]
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: ServiceExport
metadata:
  name: {{ .Service }}
  namespace: shop
  finalizers: [networking.fleet.azure.com/svc-export-cleanup]
status:
  conditions: [{{ condition "Valid" "True" "ServiceIsValid" }}, {{ condition "Conflict" "False" "NoConflictFound" }}]
{{- end }}
{{- if eq $.Name "west" }}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: {{ template "slice name" . }}
  namespace: fleet-system
  labels:
    kubernetes.io/service-name: shop-{{ .Service }}
    endpointslice.kubernetes.io/managed-by: endpointsliceimport-controller.networking.fleet.azure.com
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints: [{addresses: [{{ .Pod }}]}]
{{- end }}
{{- end }}
{{- range .Imports }}
{{- if eq .Member $.Name }}
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: MultiClusterService
metadata:
  name: {{ .Service }}
  namespace: shop
  labels:
    team: shop
    networking.fleet.azure.com/service-import: {{ .Service }}
    {{- if .Exporters }}
    networking.fleet.azure.com/derived-service: shop-{{ .Service }}
    {{- end }}
  {{- if eq .Service "api" }}
  annotations: {networking.fleet.azure.com/azure-load-balancer-internal: "true"}
  finalizers: [networking.fleet.azure.com/service-resources-cleanup, example.com/inventory]
  {{- else }}
  finalizers: [networking.fleet.azure.com/service-resources-cleanup]
  {{- end }}
spec: {serviceImport: {name: {{ .Service }}}}
status:
  {{- if .Exporters }}
  conditions: [{{ condition "Valid" "True" "FoundServiceImport" }}]
  {{- else }}
  conditions: [{{ condition "Valid" "Unknown" "UnknownServiceImport" }}]
  {{- end }}
---
apiVersion: networking.fleet.azure.com/v1alpha1
kind: ServiceImport
metadata:
  name: {{ .Service }}
  namespace: shop
  {{- if eq .Service "api" }}
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"kind":"ServiceImport","metadata":{"name":"api"}}'}
  {{- end }}
  finalizers: [networking.fleet.azure.com/serviceimport-cleanup]
  ownerReferences:
  - {apiVersion: networking.fleet.azure.com/v1alpha1, kind: MultiClusterService, name: {{ .Service }}, controller: true, blockOwnerDeletion: true}
{{- if .Exporters }}
status: {{ template "merged" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-{{ .Service }}
  namespace: fleet-system
  labels:
    networking.fleet.azure.com/multi-cluster-service-namespace: shop
    networking.fleet.azure.com/multi-cluster-service-name: {{ .Service }}
  {{- if eq .Service "api" }}
  annotations: {service.beta.kubernetes.io/azure-load-balancer-internal: "true"}
  {{- end }}
spec:
  type: LoadBalancer
  ports: [{name: http, port: 80, targetPort: 8080}]
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "slice name" }}{{ .Member }}-shop-{{ .Service }}-x7k2p-1a2b3{{ end }}

{{- define "reference" -}}
clusterId: {{ .Member }}, namespace: shop, name: {{ .Service }}, namespacedName: shop/{{ .Service }}, uid: 0c1d2e3f, resourceVersion: "812", generation: 1, exportedSince: "2025-03-01T09:00:00Z"
{{- end }}

{{- define "slice spec" }}
  addressType: IPv4
  ports: [{name: http, protocol: TCP, port: 8080}]
  endpoints: [{addresses: [{{ .Pod }}]}]
  endpointSliceReference: {kind: EndpointSlice, {{ template "reference" . }}}
  ownerServiceReference: {namespace: shop, name: {{ .Service }}, namespacedName: shop/{{ .Service }}}
{{- end }}

{{- define "merged" }}
  type: ClusterSetIP
  ports: [{name: http, protocol: TCP, port: 80, targetPort: 8080}]
  clusters:
  {{- range .Exporters }}
  - cluster: {{ . }}
  {{- end }}
{{- end }}
