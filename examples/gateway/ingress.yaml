# Routes by host and path to two fleet services, wherever their pods run. Apply it to every member that runs the gateway.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
---
apiVersion: v1
kind: Service
metadata:
  name: fleet-hello
  namespace: demo
  annotations:
    networking.fleet.azure.com/import: hello
spec:
  ports:
  - name: http
    port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: fleet-api
  namespace: demo
  annotations:
    networking.fleet.azure.com/import: api
spec:
  ports:
  - name: http
    port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: demo
  namespace: demo
spec:
  ingressClassName: traefik
  rules:
  - host: hello.example.com
    http:
      paths:
      - path: /api
        pathType: Prefix
        backend:
          service: {name: fleet-api, port: {name: http}}
      - path: /
        pathType: Prefix
        backend:
          service: {name: fleet-hello, port: {name: http}}
  - host: api.example.com
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service: {name: fleet-api, port: {name: http}}
