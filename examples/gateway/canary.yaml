# Sends a tenth of the requests for canary.example.com to the pods in east.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: canary
  namespace: demo
spec:
  gatewayClassName: traefik
  listeners:
  - name: http
    protocol: HTTP
    port: 8000 # Traefik wants the port of its entry point.
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: hello
  namespace: demo
spec:
  parentRefs:
  - name: canary
  hostnames: [canary.example.com]
  rules:
  - backendRefs:
    - {name: hello-west, port: 80, weight: 90}
    - {name: hello-east, port: 80, weight: 10}
