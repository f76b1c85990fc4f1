{{- $wanted := dict "root" . "programs" (list "hub-net" "membership") }}
{{- if (.Values.trafficManager | default dict).enabled }}
{{- $_ := set $wanted "programs" (append $wanted.programs "traffic-manager") }}
{{- $_ := set $wanted "moreAlerts" "monitoring/traffic-manager-alerts.yaml" }}
{{- end }}
{{- include "fleetnet.monitoring" $wanted }}
