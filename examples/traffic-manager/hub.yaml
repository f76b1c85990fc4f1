# A DNS name, demo-hello.trafficmanager.net, for the clusters that apply member.yaml. Apply it to the hub.
# The name must be unique in all of Azure, so choose a namespace or a name of your own.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
---
apiVersion: networking.fleet.azure.com/v1beta1
kind: TrafficManagerProfile
metadata:
  name: hello
  namespace: demo
spec:
  resourceGroup: fleet-load-balancers
  monitorConfig:
    protocol: HTTP
    port: 80
    path: /
---
apiVersion: networking.fleet.azure.com/v1beta1
kind: TrafficManagerBackend
metadata:
  name: hello
  namespace: demo
spec:
  profile:
    name: hello
  backend:
    name: hello-public
  # The exports share this by their own weights.
  weight: 500
