{{/*
The templates of both charts. They mirror internal/deploy/manifests/workload.go, and a test holds the two equal.
Each takes a dict whose "root" is the chart's context.
*/}}

{{- define "fleetnet.labels" -}}
app.kubernetes.io/name: {{ .program }}
app.kubernetes.io/part-of: fleetnet
{{- end }}

{{- define "fleetnet.registry" -}}
{{ .Values.image.registry | trimSuffix "/" | default "localhost/fleetnet" }}
{{- end }}

{{- define "fleetnet.tag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/*
The CRDs of a "group". They outlive the release, since users' objects would go with them. A CRD that another part of
fleetnet installed is left as it is, and so is any other or newer copy of a "borrowed" one.
*/}}
{{- define "fleetnet.crds" }}
{{- range $path, $_ := .root.Files.Glob (printf "generated/crds/%s/*.yaml" .group) }}
{{- $crd := $.root.Files.Get $path | fromYaml }}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $ours := include "fleetnet.ofThisRelease" (dict "root" $.root "live" $live) }}
{{- $shared := or $.borrowed (eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" $live) "fleetnet") }}
{{- $key := "multicluster.x-k8s.io/release-version" }}
{{- $newer := and $ours (semverCompare (printf "> %s" (dig "metadata" "labels" $key "0.0.0" $crd)) (dig "metadata" "labels" $key "0.0.0" $live)) }}
{{- if not (or $newer (and $live $shared (not $ours))) }}
{{- $_ := set $crd.metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") ($crd.metadata.annotations | default dict)) }}
---
{{ toYaml $crd }}
{{- else }}
{{- include "fleetnet.spareCRD" (dict "root" $.root "live" $live) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
An upgrade deletes what the revision before it listed and it does not, whoever owns that by now, unless the "live" object
says to keep it. That revision listed every CRD that was missing then, so this stops for one that was made since.
*/}}
{{- define "fleetnet.spareCRD" }}
{{- if and .root.Release.IsUpgrade (ne (dig "metadata" "annotations" "helm.sh/resource-policy" "" .live) "keep") }}
{{- $deployed := "" }}
{{- $latest := "" }}
{{- range (lookup "v1" "Secret" .root.Release.Namespace "").items }}
{{- if and (eq .type "helm.sh/release.v1") (eq .metadata.labels.name $.root.Release.Name) }}
{{- $made := .metadata.creationTimestamp }}
{{- $latest = ternary $made $latest (gt $made $latest) }}
{{- $deployed = ternary $made $deployed (eq .metadata.labels.status "deployed") }}
{{- end }}
{{- end }}
{{- if and $latest (gt .live.metadata.creationTimestamp ($deployed | default $latest)) }}
{{- $remedy := printf "kubectl annotate crd %s helm.sh/resource-policy=keep" .live.metadata.name }}
{{- fail (printf "someone else has installed the CRD %s since this release last ran, and Helm may delete it with all its objects; first run: %s" .live.metadata.name $remedy) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Grants "account" the "roles" of generated/rules and any further "rules", in "namespace" or else everywhere. */}}
{{- define "fleetnet.grant" }}
{{- $kind := ternary "Role" "ClusterRole" (not (empty .namespace)) }}
{{- $rules := list }}
{{- range .roles }}
{{- $rules = concat $rules ($.root.Files.Get (printf "generated/rules/%s.yaml" .) | fromYamlArray) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "fleetnet.metadata" . }}
rules: {{- concat $rules (.rules | default list) | toYaml | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "fleetnet.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
- kind: ServiceAccount
  name: {{ .account }}
  namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "fleetnet.metadata" -}}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "fleetnet.labels" . | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* What every pod has beside its container. */}}
{{- define "fleetnet.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
nodeSelector: {{- merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 0 }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container of an "image" has. */}}
{{- define "fleetnet.container" -}}
image: "{{ include "fleetnet.registry" .root }}/{{ .image }}:{{ include "fleetnet.tag" .root }}"
imagePullPolicy: IfNotPresent
resources: {{- toYaml .root.Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/*
One "program" from an "image", with the cluster-wide "roles". Optional: "command", "args", "env", "ownRules",
"podAnnotations", "volumes" and "mounts".
*/}}
{{- define "fleetnet.workload" }}
{{- $values := .root.Values }}
{{- $namespace := .root.Release.Namespace }}
{{- $name := printf "fleetnet-%s" .program }}
{{- $own := dict "root" .root "program" .program "name" $name "namespace" $namespace "account" $name }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "fleetnet.metadata" $own }}
{{- include "fleetnet.grant" (dict "root" .root "program" .program "name" (printf "%s-%s" $namespace .program) "account" $name "roles" .roles) }}
{{- include "fleetnet.grant" (merge (dict "roles" (list "leader-election") "rules" .ownRules) $own) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "fleetnet.metadata" $own }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "fleetnet.labels" . | nindent 6 }}
  strategy:
    type: RollingUpdate
  template:
    metadata:
      labels: {{- include "fleetnet.labels" . | nindent 8 }}
      {{- with merge (dict) (.podAnnotations | default dict) $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "fleetnet.pod" .root | nindent 6 }}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "fleetnet.labels" . | nindent 12 }}
      containers:
      - name: manager
        {{- include "fleetnet.container" . | nindent 8 }}
        args:
        {{- with .command }}
        - {{ . }}
        {{- end }}
        - --leader-elect
        - --leader-election-namespace=$(POD_NAMESPACE)
        - --metrics-bind-address=:8080
        - --health-probe-bind-address=:8081
        {{- range .args }}
        - {{ . | quote }}
        {{- end }}
        env:
        {{- range list "namespace" "name" "uid" }}
        - name: POD_{{ upper . }}
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: metadata.{{ . }}}
        {{- end }}
        {{- with .env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: metrics, protocol: TCP, containerPort: 8080}
        - {name: probes, protocol: TCP, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        {{- with .mounts }}
        volumeMounts: {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .volumes }}
      volumes: {{- toYaml . | nindent 6 }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "fleetnet.metadata" $own }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fleetnet.labels" . | nindent 6 }}
{{- if $values.metrics.service }}
---
apiVersion: v1
kind: Service
{{ include "fleetnet.metadata" (merge (dict "name" (printf "%s-metrics" $name)) $own) }}
spec:
  selector: {{- include "fleetnet.labels" . | nindent 4 }}
  ports:
  - {name: metrics, protocol: TCP, port: 8080, targetPort: metrics}
{{- end }}
{{- end }}

{{/* What the values under monitoring ask for, for the chart's "programs" and any file of "moreAlerts". The files in monitoring/ are not templates. */}}
{{- define "fleetnet.monitoring" }}
{{- $root := .root }}
{{- $wanted := $root.Values.monitoring }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" "fleetnet") $wanted.labels }}
{{- $metadata := dict "name" $root.Chart.Name "namespace" $root.Release.Namespace "labels" $labels }}
{{- if $wanted.serviceMonitor }}
{{- if not $root.Values.metrics.service }}
{{- fail "monitoring.serviceMonitor needs metrics.service" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: fleetnet}
    matchExpressions:
    - {key: app.kubernetes.io/name, operator: In, values: {{ toJson .programs }}}
  endpoints:
  - port: metrics
    relabelings:
    - {action: replace, sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_name], targetLabel: job, replacement: fleetnet-$1}
{{- end }}
{{- if $wanted.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
{{- $groups := list }}
{{- range list "monitoring/alerts.yaml" .moreAlerts | compact }}
{{- $groups = concat $groups ($root.Files.Get . | fromYaml).groups }}
{{- end }}
spec: {{- dict "groups" $groups | toYaml | nindent 2 }}
{{- end }}
{{- if $wanted.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "name" (print $root.Chart.Name "-dashboard") "labels" (merge (dict) $labels (dict "grafana_dashboard" "1"))) $metadata | toYaml | nindent 2 }}
data:
  {{ $root.Chart.Name }}.json: {{ $root.Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
{{- end }}

{{/*
What keeps a release from working, as a JSON list. These are the checks of internal/deploy/preflight that a template can make:
it can look at a cluster, but cannot try a write. "standardAPI" asks for the check of the standard's CRDs.
*/}}
{{- define "fleetnet.findings" }}
{{- $root := .root }}
{{- $found := list }}
{{- if include "fleetnet.checks" $root }}
{{- if include "fleetnet.kubeFleetRefusesPods" $root }}
{{- $found = append $found (printf "this KubeFleet hub refuses pods in namespace %s; use fleet-system as docs/install-kubefleet.md describes, or set enableWorkload=true in KubeFleet's hub-agent chart" $root.Release.Namespace) }}
{{- end }}
{{- if eq $root.Chart.Name "fleetnet-hub" }}
{{- /* Nothing else would stop a second hub: its roles and leases have other names. */}}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "internalserviceexports.networking.fleet.azure.com" }}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $crd }}
{{- range without (list $owner "fleetnet-system" | compact | uniq) $root.Release.Namespace }}
{{- if lookup "apps/v1" "Deployment" . "fleetnet-hub-net" }}
{{- $found = append $found (printf "a hub is installed in namespace %s already; upgrade it there, or move it as docs/install-kubefleet.md describes" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $plural := ternary (list "serviceexports" "serviceimports") (list) (.standardAPI | default false) }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (print $plural ".multicluster.x-k8s.io") }}
{{- $served := false }}
{{- range dig "spec" "versions" (list) $live }}
{{- $served = or $served (and (eq .name "v1beta1") .served) }}
{{- end }}
{{- $willUpgrade := and $root.Values.standardAPI.installCRDs (include "fleetnet.ofThisRelease" (dict "root" $root "live" $live)) }}
{{- if and $live (not $served) (not $willUpgrade) }}
{{- $found = append $found (printf "the CRD %s, which someone else installed, does not serve v1beta1; upgrade it to mcs-api v0.5.0 or later, or set standardAPI.enabled=false" $live.metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* Refuses a new install over a finding. Where the "program" exists, the notes show it instead: what runs must stay upgradable. */}}
{{- define "fleetnet.preflight" }}
{{- with include "fleetnet.findings" . | fromJsonArray }}
{{- if not (lookup "apps/v1" "Deployment" $.root.Release.Namespace (print "fleetnet-" $.program)) }}
{{- fail (join "\n" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fleetnet.warnings" }}
{{- range include "fleetnet.findings" . | fromJsonArray }}

WARNING: {{ . }}
{{- end }}
{{- end }}

{{/* The rest are not empty if they hold. An upgrade with --reuse-values has no value called preflight. */}}
{{- define "fleetnet.checks" }}
{{- if ne (toString .Values.preflight) "false" }}true{{ end }}
{{- end }}

{{- define "fleetnet.ofThisRelease" }}
{{- $marks := dig "metadata" "annotations" (dict) .live }}
{{- if and (eq (get $marks "meta.helm.sh/release-name") .root.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") .root.Release.Namespace) }}true{{ end }}
{{- end }}

{{- define "fleetnet.onKubeFleetHub" }}
{{- if .Capabilities.APIVersions.Has "cluster.kubernetes-fleet.io/v1beta1/MemberCluster" }}true{{ end }}
{{- end }}

{{/* KubeFleet has this rule as a webhook, as an admission policy, or not at all. */}}
{{- define "fleetnet.kubeFleetRefusesPods" }}
{{- if and (include "fleetnet.onKubeFleetHub" .) (not (regexMatch "^(fleet|kube)-" .Release.Namespace)) }}
{{- $group := "admissionregistration.k8s.io/v1" }}
{{- range (lookup $group "ValidatingWebhookConfiguration" "" "").items }}
{{- range .webhooks }}
{{- if eq .name "fleet.pod.validating" }}true{{ end }}
{{- end }}
{{- end }}
{{- if .Capabilities.APIVersions.Has (print $group "/ValidatingAdmissionPolicyBinding") }}
{{- if lookup $group "ValidatingAdmissionPolicyBinding" "" "deny-pods-and-replicasets-outside-reserved-namespaces-binding" }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}
