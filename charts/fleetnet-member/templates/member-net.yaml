{{- $agent := include "fleetnet.agent" . | fromYaml }}
{{- $args := concat $agent.args (list (print "--standard-api=" (toString .Values.standardAPI.enabled)) (print "--clusterset-dns=" (include "fleetnet.dnsMode" .))) }}
{{- with .Values.clustersetDNS.image }}
{{- $args = append $args (print "--clusterset-dns-image=" .) }}
{{- end }}
{{- if eq (include "fleetnet.defaultEndpoints" .) "nodes" }}
{{- $args = append $args "--default-endpoints=nodes" }}
{{- end }}
{{- if and .Values.hub.renewToken (not .Values.hub.server) }}
{{- $args = append $args (print "--renew-hub-token=" .Values.hub.secretName) }}
{{- $_ := set $agent "ownRules" (list (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .Values.hub.secretName) "verbs" (list "get" "update"))) }}
{{- end }}
{{- $_ := set $agent "args" (concat $args .Values.memberNetArgs) }}
{{- include "fleetnet.workload" (merge (dict "root" . "program" "member-net" "image" "member-net" "roles" (list "member-net")) $agent) }}
