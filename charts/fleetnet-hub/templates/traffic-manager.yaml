{{- /* An upgrade with --reuse-values has no value called trafficManager. */}}
{{- $values := .Values.trafficManager | default dict }}
{{- $hasIdentity := or $values.subscriptionID $values.tenantID $values.clientID }}
{{- if $values.enabled }}
{{- include "fleetnet.crds" (dict "root" . "group" "traffic-manager") }}

{{- $mounts := list (dict "name" "cloud-config" "mountPath" "/etc/fleetnet/azure" "readOnly" true) }}
{{- $volumes := list (dict "name" "cloud-config" "secret" (dict "secretName" $values.cloudConfigSecret)) }}
{{- $annotations := dict }}
{{- if and $values.cloudConfigSecret $hasIdentity }}
{{- fail "trafficManager: set either cloudConfigSecret, or subscriptionID, tenantID and clientID" }}
{{- else if not $values.cloudConfigSecret }}
{{- if not (and $values.subscriptionID $values.tenantID $values.clientID) }}
{{- fail "trafficManager needs an Azure identity: set subscriptionID, tenantID and clientID, or else cloudConfigSecret" }}
{{- end }}
{{- $cloud := $values.cloud | default "AzurePublicCloud" }}
{{- $config := dict "cloud" $cloud "subscriptionId" $values.subscriptionID "tenantId" $values.tenantID "aadClientId" $values.clientID }}
{{- $config = merge $config (dict "useFederatedWorkloadIdentityExtension" true "aadFederatedTokenFile" "/var/run/secrets/fleetnet/azure/token") }}
{{- $_ := set $annotations "networking.fleet.azure.com/azure-identity" (join "/" (list $cloud $values.subscriptionID $values.tenantID $values.clientID)) }}
{{- $audience := print "api://AzureADTokenExchange" (ternary "China" "" (contains "china" (lower $cloud))) (ternary "USGov" "" (contains "usgov" (lower $cloud))) }}
{{- $token := dict "serviceAccountToken" (dict "audience" $audience "expirationSeconds" 3600 "path" "token") }}
{{- $volumes = list (dict "name" "cloud-config" "configMap" (dict "name" "fleetnet-traffic-manager")) (dict "name" "azure-token" "projected" (dict "sources" (list $token))) }}
{{- $mounts = append $mounts (dict "name" "azure-token" "mountPath" "/var/run/secrets/fleetnet/azure" "readOnly" true) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "fleetnet.metadata" (dict "program" "traffic-manager" "name" "fleetnet-traffic-manager" "namespace" .Release.Namespace) }}
data:
  azure.json: {{ toJson $config | quote }}
{{- end }}

{{- $args := prepend ($values.args | default list) "--cloud-config=/etc/fleetnet/azure/azure.json" }}
{{- include "fleetnet.workload" (dict "root" . "program" "traffic-manager" "image" "hub-net" "command" "traffic-manager" "roles" (list "traffic-manager") "args" $args "volumes" $volumes "mounts" $mounts "podAnnotations" $annotations) }}
{{- end }}
