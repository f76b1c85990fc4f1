# An AKS member with Azure CNI Overlay, as AKS makes by default, whose nodes are in a subnet of the fleet's VNet. The VNet and the
# subnet must exist, and the cluster's identity needs Network Contributor on the subnet: docs/install-clusterctl.md has the commands.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
  labels:
    networking.fleet.azure.com/fleet: "${FLEET_NAME:=fleet}"
spec:
  controlPlaneRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AzureASOManagedControlPlane
    name: ${CLUSTER_NAME}
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AzureASOManagedCluster
    name: ${CLUSTER_NAME}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureASOManagedCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  resources:
  # The fleet's load balancers go into this group too, outside AKS's node group. It is deleted with the Cluster.
  - apiVersion: resources.azure.com/v1api20200601
    kind: ResourceGroup
    metadata:
      name: ${CLUSTER_NAME}
      annotations:
        serviceoperator.azure.com/credential-from: ${ASO_CREDENTIAL_SECRET_NAME}
    spec:
      location: ${AZURE_LOCATION}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureASOManagedControlPlane
metadata:
  name: ${CLUSTER_NAME}
spec:
  version: ${KUBERNETES_VERSION}
  resources:
  - apiVersion: containerservice.azure.com/v1api20240901
    kind: ManagedCluster
    metadata:
      name: ${CLUSTER_NAME}
      annotations:
        serviceoperator.azure.com/credential-from: ${ASO_CREDENTIAL_SECRET_NAME}
    spec:
      location: ${AZURE_LOCATION}
      owner: {name: "${CLUSTER_NAME}"}
      dnsPrefix: ${CLUSTER_NAME}
      identity: {type: SystemAssigned}
      servicePrincipalProfile: {clientId: msi}
      # Pods get addresses from 10.244.0.0/16 in every such cluster, so the provider has the member export its nodes.
      networkProfile: {networkPlugin: azure, networkPluginMode: overlay}
      # mcs signs in with a token from this issuer.
      oidcIssuerProfile: {enabled: true}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: ${CLUSTER_NAME}-system
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  template:
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      bootstrap:
        dataSecretName: ""
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureASOManagedMachinePool
        name: ${CLUSTER_NAME}-system
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureASOManagedMachinePool
metadata:
  name: ${CLUSTER_NAME}-system
spec:
  resources:
  - apiVersion: containerservice.azure.com/v1api20240901
    kind: ManagedClustersAgentPool
    metadata:
      name: ${CLUSTER_NAME}-system
      annotations:
        serviceoperator.azure.com/credential-from: ${ASO_CREDENTIAL_SECRET_NAME}
    spec:
      owner: {name: "${CLUSTER_NAME}"}
      azureName: system
      mode: System
      type: VirtualMachineScaleSets
      vmSize: ${AZURE_NODE_MACHINE_TYPE:=Standard_D4s_v5}
      maxPods: ${MAX_PODS:=250}
      vnetSubnetReference:
        armId: /subscriptions/${AZURE_SUBSCRIPTION_ID}/resourceGroups/${FLEET_VNET_RESOURCE_GROUP}/providers/Microsoft.Network/virtualNetworks/${FLEET_VNET_NAME}/subnets/${CLUSTER_NAME}-nodes
