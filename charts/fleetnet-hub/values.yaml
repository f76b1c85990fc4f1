# How members reach this cluster's API server. Both are discovered on AKS and on kubeadm clusters.
address:
  server: ""
  # PEM, or the base64 of it that a kubeconfig holds.
  certificateAuthority: ""

clusterAPI:
  # Also do the work of the Cluster API add-on provider, for management clusters that do not use clusterctl.
  enabled: false

trafficManager:
  # Serve TrafficManagerProfiles and TrafficManagerBackends. See docs/traffic-manager.md.
  enabled: false
  # The subscription of the profiles, and a workload identity that trusts the service account fleetnet-traffic-manager.
  subscriptionID: ""
  tenantID: ""
  clientID: ""
  # AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud.
  cloud: AzurePublicCloud
  # Instead of those four: a Secret in the release's namespace with the key azure.json, for any other way to sign in.
  cloudConfigSecret: ""
  # Further flags.
  args: []

# Look at the cluster first, and refuse a new install that would not work.
preflight: true

# Further flags.
hubNetArgs: []
membershipArgs: []

image:
  # The images are REGISTRY/PROGRAM:TAG.
  registry: localhost/fleetnet
  # The default is the chart's appVersion.
  tag: ""
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# These apply to each Deployment. One replica is active at a time.
replicas: 2
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
nodeSelector: {}
tolerations: []
podAnnotations: {}

metrics:
  # A Service in front of each program's metrics, on port 8080.
  service: true

monitoring:
  # For the Prometheus operator: a ServiceMonitor for the metrics Services, and a PrometheusRule with alerts.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap with a dashboard, labelled for Grafana's sidecar.
  dashboard: false
  # Further labels on these three, such as the release label that a Prometheus selects.
  labels: {}
