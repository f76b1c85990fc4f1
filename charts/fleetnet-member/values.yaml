# The cluster's name in the fleet. Required.
memberName: ""

hub:
  # The Secret with the hub credential: the keys kubeconfig and token, or only token if server is set.
  secretName: fleetnet-hub
  # Let member-net renew the token in that Secret. It has no effect if server is set.
  renewToken: true
  # For a credential that someone else manages, as on KubeFleet: the hub's URL, and the base64 of its PEM CA.
  server: ""
  certificateAuthority: ""

# Keys of azure.json: at least subscriptionId, resourceGroup, location, vnetName, tenantId and aadClientId.
# mcs signs in by workload identity, unless useManagedIdentityExtension is true. Quote text that looks like a number, such as "0123".
# With neither this nor cloudConfigSecret, MultiClusterServices are served in node mode.
# The key cloud also picks the audience of the pod's token, which the identity's federated credential must name.
cloudConfig: {}
# A Secret whose key azure.json is used instead, for sign-ins that involve a secret.
cloudConfigSecret: ""

# Whose addresses the member exports where a ServiceExport does not say: pods, or nodes for an overlay network.
# Without it a member keeps what it has, and a new AKS member on an overlay exports nodes.
# A tool that renders the chart without a cluster cannot see either, and gets pods.
defaultEndpoints: ""

standardAPI:
  # Serve multicluster.x-k8s.io. Switch it off where another implementation owns that API.
  enabled: true
  # Install its CRDs where they are missing. A tool that renders the chart without a cluster cannot see whether they are.
  installCRDs: true

clustersetDNS:
  # How member-net makes clusterset.local resolve: "off", auto, corefile, coredns-custom or forward.
  mode: "off"
  # The image of the second CoreDNS, where one is needed.
  image: ""

# Look at the cluster first, and refuse a new install that would not work.
preflight: true

# Further flags.
memberNetArgs: []
mcsArgs: []

image:
  # The images are REGISTRY/PROGRAM:TAG.
  registry: localhost/fleetnet
  # The default is the chart's appVersion.
  tag: ""
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# These apply to each of the two Deployments. One replica is active at a time.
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
