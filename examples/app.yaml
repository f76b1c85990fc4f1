# An ordinary application. Apply it to every member that should serve it.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
  namespace: demo
spec:
  replicas: 2
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
      - name: web
        image: nginxinc/nginx-unprivileged:stable-alpine
        ports:
        - containerPort: 8080
        readinessProbe:
          httpGet:
            port: 8080
        lifecycle:
          # The pod serves on while its removal reaches kube-proxy, gateways and other clusters.
          preStop:
            exec:
              command: [sleep, "5"]
---
apiVersion: v1
kind: Service
metadata:
  name: hello
  namespace: demo
spec:
  selector:
    app: hello
  ports:
  - name: http
    port: 80
    targetPort: 8080
