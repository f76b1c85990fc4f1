# One public address in front of the gateways of every member that exports traefik. Apply it to one member.
apiVersion: networking.fleet.azure.com/v1alpha1
kind: MultiClusterService
metadata:
  name: traefik
  namespace: gateway
  annotations:
    # The address then stays the same when gateways in other VNets come and go.
    networking.fleet.azure.com/load-balancer-tier: Global
spec:
  serviceImport:
    name: traefik
