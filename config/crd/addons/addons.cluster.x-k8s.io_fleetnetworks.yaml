---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: fleetnetworks.addons.cluster.x-k8s.io
spec:
  group: addons.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    - fleet-networking
    kind: FleetNetwork
    listKind: FleetNetworkList
    plural: fleetnetworks
    shortNames:
    - fleetnet
    singular: fleetnetwork
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.joinedMembers
      name: Joined
      type: integer
    - jsonPath: .status.totalMembers
      name: Members
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FleetNetwork makes the Clusters that it selects, in its own namespace, members of this hub's fleet.
          All FleetNetworks on a hub feed the same fleet; several let groups of Clusters have different settings.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: FleetNetworkSpec chooses the members and says how their agents
              run.
            properties:
              agents:
                default: {}
                description: Agents says how member-net and mcs run on each member.
                properties:
                  clustersetDNS:
                    description: ClustersetDNS says how member-net makes clusterset.local
                      resolve.
                    properties:
                      image:
                        description: Image is the image of the second CoreDNS, where
                          one is needed.
                        type: string
                      mode:
                        default: "off"
                        description: Mode chooses how the cluster's CoreDNS is changed.
                          Going back to "off" takes the change out again.
                        enum:
                        - "off"
                        - auto
                        - corefile
                        - coredns-custom
                        - forward
                        type: string
                    type: object
                  defaultEndpoints:
                    description: |-
                      DefaultEndpoints is whose addresses members export where a ServiceExport does not say: pods or nodes.
                      Without it a member keeps what it has, and a new member exports nodes if it is AKS on an overlay.
                    enum:
                    - pods
                    - nodes
                    type: string
                  heartbeatPeriodSeconds:
                    default: 10
                    description: HeartbeatPeriodSeconds is the time between an agent's
                      heartbeats.
                    format: int32
                    maximum: 600
                    minimum: 1
                    type: integer
                  image:
                    description: Image says where the agents' images come from. It
                      defaults to the provider's own registry and version.
                    properties:
                      pullSecrets:
                        description: PullSecrets names Secrets that exist in each
                          member's fleet-system namespace.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      registry:
                        description: Registry is what comes before the program's name,
                          such as example.azurecr.io/fleetnet.
                        pattern: ^[^\s@]*$
                        type: string
                      tag:
                        description: Tag pins the agents' version. Without it they
                          are upgraded with the provider.
                        pattern: ^(\w[\w.-]{0,127})?$
                        type: string
                    type: object
                  mcsArgs:
                    description: MCSArgs are further flags for mcs.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  memberNetArgs:
                    description: MemberNetArgs are further flags for member-net.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector is added to the agents' pods.
                    type: object
                  replicas:
                    default: 2
                    description: Replicas is the number of pods of each agent. One
                      is active at a time.
                    format: int32
                    minimum: 1
                    type: integer
                  resources:
                    description: Resources replaces the default requests and limits
                      of each agent.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  standardAPI:
                    default: true
                    description: |-
                      StandardAPI serves multicluster.x-k8s.io, and installs its CRDs where they are missing.
                      Switch it off where another implementation owns that API.
                    type: boolean
                  tolerations:
                    description: Tolerations are added to the agents' pods.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
                x-kubernetes-validations:
                - message: clustersetDNS needs standardAPI
                  rule: self.standardAPI || !has(self.clustersetDNS) || self.clustersetDNS.mode
                    == 'off'
              azure:
                description: Azure gives the members on Azure a cloud config. Without
                  it they serve MultiClusterServices in node mode.
                properties:
                  cloud:
                    description: Cloud is the name of the Azure cloud, such as AzureUSGovernmentCloud.
                    type: string
                  identity:
                    description: Identity is the identity of mcs.
                    properties:
                      clientID:
                        description: ClientID is the identity's client ID.
                        type: string
                      tenantID:
                        description: TenantID is the identity's tenant. Workload identity
                          needs it.
                        type: string
                      type:
                        description: Type is WorkloadIdentity (the default), or ManagedIdentity
                          for an identity that is assigned to the nodes.
                        enum:
                        - WorkloadIdentity
                        - ManagedIdentity
                        type: string
                    type: object
                  openNodeSecurityGroups:
                    description: |-
                      OpenNodeSecurityGroups lets mcs add rules to the security groups on exporters' nodes, which a public load balancer
                      in pod mode needs on AKS. AKS does not support changes to those groups.
                    type: boolean
                  resourceGroup:
                    description: ResourceGroup receives the load balancers and public
                      IPs. It defaults to the cluster's own group.
                    type: string
                  subnetName:
                    description: SubnetName names the subnet of the cluster's nodes.
                    type: string
                  subscriptionID:
                    description: SubscriptionID is the subscription of the cluster's
                      VNet.
                    type: string
                  tags:
                    additionalProperties:
                      type: string
                    description: Tags are added to every Azure resource that mcs creates.
                    type: object
                  virtualNetworks:
                    description: VirtualNetworks names VNets beyond the cluster's
                      own and its peers, and overrides the defaults for any VNet.
                    items:
                      description: AzureVirtualNetwork overrides the defaults for
                        one VNet.
                      properties:
                        id:
                          description: ID is the VNet's resource ID.
                          pattern: (?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Network/virtualNetworks/[^/]+/?$
                          type: string
                        resourceGroup:
                          description: ResourceGroup receives this VNet's load balancers
                            and public IPs.
                          type: string
                        securityGroups:
                          description: SecurityGroups are the resource IDs of the
                            groups that receive the security rules. An empty list
                            means none.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        subnetName:
                          description: SubnetName is the subnet for internal frontends.
                          type: string
                        subscriptionID:
                          description: SubscriptionID receives this VNet's load balancers
                            and public IPs.
                          type: string
                      required:
                      - id
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - id
                    x-kubernetes-list-type: map
                  vnetName:
                    description: VNetName names the cluster's VNet.
                    type: string
                  vnetResourceGroup:
                    description: VNetResourceGroup holds the cluster's VNet.
                    type: string
                type: object
              clusterSelector:
                description: ClusterSelector selects Clusters in this namespace. An
                  empty selector selects all of them.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              clusters:
                description: Clusters holds settings for single Clusters. Naming a
                  Cluster here does not select it.
                items:
                  description: ClusterSettings holds the settings of one Cluster.
                  properties:
                    azure:
                      description: Azure overrides spec.azure field by field.
                      properties:
                        cloud:
                          description: Cloud is the name of the Azure cloud, such
                            as AzureUSGovernmentCloud.
                          type: string
                        identity:
                          description: Identity is the identity of mcs.
                          properties:
                            clientID:
                              description: ClientID is the identity's client ID.
                              type: string
                            tenantID:
                              description: TenantID is the identity's tenant. Workload
                                identity needs it.
                              type: string
                            type:
                              description: Type is WorkloadIdentity (the default),
                                or ManagedIdentity for an identity that is assigned
                                to the nodes.
                              enum:
                              - WorkloadIdentity
                              - ManagedIdentity
                              type: string
                          type: object
                        openNodeSecurityGroups:
                          description: |-
                            OpenNodeSecurityGroups lets mcs add rules to the security groups on exporters' nodes, which a public load balancer
                            in pod mode needs on AKS. AKS does not support changes to those groups.
                          type: boolean
                        resourceGroup:
                          description: ResourceGroup receives the load balancers and
                            public IPs. It defaults to the cluster's own group.
                          type: string
                        subnetName:
                          description: SubnetName names the subnet of the cluster's
                            nodes.
                          type: string
                        subscriptionID:
                          description: SubscriptionID is the subscription of the cluster's
                            VNet.
                          type: string
                        tags:
                          additionalProperties:
                            type: string
                          description: Tags are added to every Azure resource that
                            mcs creates.
                          type: object
                        virtualNetworks:
                          description: VirtualNetworks names VNets beyond the cluster's
                            own and its peers, and overrides the defaults for any
                            VNet.
                          items:
                            description: AzureVirtualNetwork overrides the defaults
                              for one VNet.
                            properties:
                              id:
                                description: ID is the VNet's resource ID.
                                pattern: (?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Network/virtualNetworks/[^/]+/?$
                                type: string
                              resourceGroup:
                                description: ResourceGroup receives this VNet's load
                                  balancers and public IPs.
                                type: string
                              securityGroups:
                                description: SecurityGroups are the resource IDs of
                                  the groups that receive the security rules. An empty
                                  list means none.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                              subnetName:
                                description: SubnetName is the subnet for internal
                                  frontends.
                                type: string
                              subscriptionID:
                                description: SubscriptionID receives this VNet's load
                                  balancers and public IPs.
                                type: string
                            required:
                            - id
                            type: object
                          type: array
                          x-kubernetes-list-map-keys:
                          - id
                          x-kubernetes-list-type: map
                        vnetName:
                          description: VNetName names the cluster's VNet.
                          type: string
                        vnetResourceGroup:
                          description: VNetResourceGroup holds the cluster's VNet.
                          type: string
                      type: object
                    defaultEndpoints:
                      description: DefaultEndpoints overrides spec.agents.defaultEndpoints.
                      enum:
                      - pods
                      - nodes
                      type: string
                    memberName:
                      description: |-
                        MemberName is the Cluster's name in the fleet. It defaults to the Cluster's name.
                        Changing it makes the member leave and join again.
                      maxLength: 50
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    name:
                      description: Name is the Cluster's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    nodeRanges:
                      description: |-
                        NodeRanges are the CIDRs of the member's nodes. A member that exports nodes needs them if its PodRanges do
                        not hold its nodes. The hub holds back a later member whose ranges overlap.
                      items:
                        maxLength: 49
                        type: string
                        x-kubernetes-validations:
                        - message: must be a CIDR, such as 10.1.0.0/20
                          rule: isCIDR(self)
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: set
                    podRanges:
                      description: |-
                        PodRanges are the CIDRs of the member's pods. The hub refuses its endpoints outside these and NodeRanges. It
                        holds back a later member whose ranges overlap, unless one of the two exports nodes.
                      items:
                        maxLength: 49
                        type: string
                        x-kubernetes-validations:
                        - message: must be a CIDR, such as 10.1.0.0/20
                          rule: isCIDR(self)
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: set
                    region:
                      description: Region is the member's region. On Azure it defaults
                        to the cluster's location.
                      maxLength: 63
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              credential:
                default: {}
                description: Credential says how long members' hub tokens last.
                properties:
                  lifetimeSeconds:
                    default: 86400
                    description: LifetimeSeconds is how long a token is valid, unless
                      the hub's API server grants less.
                    format: int32
                    minimum: 600
                    type: integer
                  renewAfterSeconds:
                    description: RenewAfterSeconds is the age at which a token is
                      replaced. It defaults to a third of its lifetime.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: renewAfterSeconds must be at most half of lifetimeSeconds,
                    so that a new token arrives in time
                  rule: '!has(self.renewAfterSeconds) || self.renewAfterSeconds *
                    2 <= self.lifetimeSeconds'
              leaveTimeoutSeconds:
                default: 600
                description: LeaveTimeoutSeconds is how long a leaving member's agents
                  get to clean up before the hub finishes alone.
                format: int32
                minimum: 1
                type: integer
            required:
            - clusterSelector
            type: object
          status:
            description: FleetNetworkStatus lists the members and what holds them
              back.
            properties:
              abandoned:
                description: Abandoned lists the last 20 members that the hub removed
                  without their agents' help.
                items:
                  description: AbandonedMember records a member whose agents did not
                    confirm their clean-up.
                  properties:
                    cluster:
                      description: Cluster is the Cluster's name.
                      type: string
                    message:
                      description: Message says what may remain in Azure, and how
                        to find it.
                      type: string
                    name:
                      description: Name was its name in the fleet.
                      type: string
                    time:
                      description: Time is when the member was asked to leave.
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - message
                  - name
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions holds Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              joinedMembers:
                description: JoinedMembers counts the members that have joined and
                  have nothing holding them back.
                format: int32
                type: integer
              members:
                description: Members lists the selected Clusters, and those that are
                  still leaving.
                items:
                  description: MemberStatus is the state of one Cluster.
                  properties:
                    cluster:
                      description: Cluster is the Cluster's name.
                      type: string
                    joined:
                      description: Joined is true when the member has joined and nothing
                        holds it back.
                      type: boolean
                    message:
                      description: Message gives the cause and the remedy.
                      type: string
                    name:
                      description: Name is its name in the fleet.
                      type: string
                    reason:
                      description: Reason says in one word what holds the member back,
                        or Joined.
                      type: string
                    warning:
                      description: Warning says what should be put right although
                        it does not hold the member back.
                      type: string
                  required:
                  - cluster
                  - joined
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - cluster
                x-kubernetes-list-type: map
              totalMembers:
                description: TotalMembers is the length of Members.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
