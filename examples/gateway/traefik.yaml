# Traefik, for Ingresses and for Gateway API, whose standard CRDs the cluster must have. Any gateway that reads
# EndpointSlices will do in its place.
apiVersion: v1
kind: Namespace
metadata:
  name: gateway
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: traefik
  namespace: gateway
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: traefik
rules:
- apiGroups: [""]
  resources: [configmaps, namespaces, nodes, secrets, services]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses, ingresses]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies, gatewayclasses, gateways, grpcroutes, httproutes, referencegrants, tlsroutes]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies/status, gatewayclasses/status, gateways/status, grpcroutes/status, httproutes/status, tlsroutes/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: traefik
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: traefik
subjects:
- kind: ServiceAccount
  name: traefik
  namespace: gateway
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: traefik
  namespace: gateway
spec:
  selector:
    matchLabels:
      app: traefik
  template:
    metadata:
      labels:
        app: traefik
    spec:
      serviceAccountName: traefik
      containers:
      - name: traefik
        image: traefik:v3.7.1
        args:
        - --entrypoints.web.address=:8000
        # A load balancer takes longer than kube-proxy to stop using a pod.
        - --entrypoints.web.transport.lifecycle.requestacceptgracetimeout=20s
        - --providers.kubernetesingress
        - --providers.kubernetesgateway
        - --global.checknewversion=false
        - --ping
        ports:
        - containerPort: 8000
        readinessProbe:
          httpGet:
            path: /ping
            port: 8080
          periodSeconds: 2
          timeoutSeconds: 5
        securityContext:
          runAsUser: 65532
          allowPrivilegeEscalation: false
---
apiVersion: v1
kind: Service
metadata:
  name: traefik
  namespace: gateway
spec:
  selector:
    app: traefik
  ports:
  - name: http
    port: 80
    targetPort: 8000
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: traefik
spec:
  controller: traefik.io/ingress-controller
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: traefik
spec:
  controllerName: traefik.io/gateway-controller
