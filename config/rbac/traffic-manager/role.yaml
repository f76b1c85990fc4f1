---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetnet-traffic-manager
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cluster.kubernetes-fleet.io
  resources:
  - internalmemberclusters
  verbs:
  - list
  - watch
- apiGroups:
  - networking.fleet.azure.com
  resources:
  - endpointsliceexports
  verbs:
  - list
  - watch
- apiGroups:
  - networking.fleet.azure.com
  resources:
  - internalserviceexports
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - networking.fleet.azure.com
  resources:
  - trafficmanagerbackends
  - trafficmanagerprofiles
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - networking.fleet.azure.com
  resources:
  - trafficmanagerbackends/status
  - trafficmanagerprofiles/status
  verbs:
  - update
