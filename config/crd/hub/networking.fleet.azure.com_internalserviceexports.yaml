---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: internalserviceexports.networking.fleet.azure.com
spec:
  group: networking.fleet.azure.com
  names:
    categories:
    - fleet-networking
    kind: InternalServiceExport
    listKind: InternalServiceExportList
    plural: internalserviceexports
    shortNames:
    - internalsvcexport
    singular: internalserviceexport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceReference.namespacedName
      name: Service
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          InternalServiceExport is a member's export of one service, in that member's
          hub namespace.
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
            description: InternalServiceExportSpec is written by the member.
            properties:
              affinity:
                description: Affinity says which clusters an importer prefers. Empty
                  means none.
                enum:
                - Local
                - Remote
                type: string
              endpoints:
                description: Endpoints is what the member publishes. Empty means pods.
                enum:
                - Pods
                - Nodes
                type: string
              exportedAnnotations:
                additionalProperties:
                  type: string
                type: object
              exportedLabels:
                additionalProperties:
                  type: string
                type: object
              exposure:
                description: |-
                  Exposure is how an exported Service limits access to its load balancer. A
                  MultiClusterService does not inherit those limits, but warns if it lacks them.
                properties:
                  internal:
                    description: Internal is true if the Service's load balancer has
                      a private address.
                    type: boolean
                  sourceRestricted:
                    description: SourceRestricted is true if it admits only some source
                      ranges or service tags.
                    type: boolean
                type: object
              frontend:
                description: Frontend is set while the record has the annotation networking.fleet.azure.com/frontend-requested.
                properties:
                  address:
                    description: Address is the first of the Service's load balancer,
                      once it has one.
                    maxLength: 45
                    type: string
                  resourceGroup:
                    description: ResourceGroup holds the public IP, if the Service
                      names a group.
                    maxLength: 90
                    type: string
                  serviceType:
                    description: Service Type string describes ingress methods for
                      a service
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              internalTrafficPolicy:
                description: |-
                  ServiceInternalTrafficPolicy describes how nodes distribute service traffic they
                  receive on the ClusterIP.
                enum:
                - Cluster
                - Local
                type: string
              ipFamilies:
                items:
                  description: |-
                    IPFamily represents the IP Family (IPv4 or IPv6). This type is used
                    to express the family of an IP expressed by a type (e.g. service.spec.ipFamilies).
                  enum:
                  - IPv4
                  - IPv6
                  type: string
                maxItems: 2
                type: array
                x-kubernetes-list-type: atomic
              minReady:
                description: MinReady is the fewest ready pods that an importer's
                  calls should share. Empty means 1.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              policy:
                description: ExportPolicy says who gets an exporter's endpoints, and
                  when.
                properties:
                  consumers:
                    description: Consumers are the members that may import. Empty
                      means all.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-type: atomic
                  drained:
                    type: boolean
                  priority:
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self >= 0
                  weight:
                    description: Weight is the export's share of Traffic Manager's
                      answers, unless it is drained. Empty means 1.
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self >= 0
                type: object
              ports:
                items:
                  description: ServicePort is a port on which a service is called.
                  properties:
                    appProtocol:
                      maxLength: 317
                      type: string
                    name:
                      maxLength: 63
                      type: string
                    port:
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                      x-kubernetes-validations:
                      - message: must be a whole number
                        rule: self >= 0
                    protocol:
                      default: TCP
                      description: Protocol defines network protocols supported for
                        things like container ports.
                      enum:
                      - TCP
                      - UDP
                      - SCTP
                      type: string
                    targetPort:
                      anyOf:
                      - type: integer
                      - type: string
                      description: |-
                        TargetPort is accepted and never set: it may differ between clusters,
                        and each EndpointSlice has its own.
                      maxLength: 15
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a port name or number
                        rule: type(self) in [string] || (self >= 0 && self <= 65535)
                  required:
                  - port
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              serviceReference:
                description: ServiceReference names an exported Service.
                properties:
                  clusterId:
                    description: |-
                      ClusterID is the member's name. The hub refuses a record in which it
                      differs from the member whose namespace holds the record.
                    maxLength: 63
                    type: string
                  exportedSince:
                    description: |-
                      ExportedSince is set when a member publishes an export again: it is the
                      age that a hub gave it before. It orders the export only among others
                      that are published again at the same time.
                    format: date-time
                    type: string
                    x-kubernetes-validations:
                    - message: must be an RFC 3339 time
                      rule: self == self
                  kind:
                    maxLength: 63
                    type: string
                  name:
                    maxLength: 253
                    type: string
                  namespace:
                    maxLength: 63
                    type: string
                  namespacedName:
                    description: NamespacedName is "namespace/name". KubeFleet reads
                      it.
                    maxLength: 317
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    maxLength: 63
                    type: string
                required:
                - clusterId
                - name
                - namespace
                type: object
              sessionAffinity:
                description: Session Affinity Type string
                enum:
                - ClientIP
                - None
                type: string
              sessionAffinityConfig:
                description: SessionAffinityConfig represents the configurations of
                  session affinity.
                properties:
                  clientIP:
                    description: clientIP contains the configurations of Client IP
                      based session affinity.
                    properties:
                      timeoutSeconds:
                        description: |-
                          timeoutSeconds specifies the seconds of ClientIP type session sticky time.
                          The value must be >0 && <=86400(for 1 day) if ServiceAffinity == "ClientIP".
                          Default value is 10800(for 3 hours).
                        format: int32
                        type: integer
                    type: object
                type: object
                x-kubernetes-validations:
                - message: timeoutSeconds must be 1 to 86400
                  rule: '!has(self.clientIP) || !has(self.clientIP.timeoutSeconds)
                    || (self.clientIP.timeoutSeconds >= 1 && self.clientIP.timeoutSeconds
                    <= 86400)'
              standard:
                description: Standard is true if a standard ServiceExport stands behind
                  the record.
                type: boolean
              trafficDistribution:
                maxLength: 63
                type: string
              type:
                description: ServiceImportType says whether a service has an address
                  of its own.
                enum:
                - ClusterSetIP
                - Headless
                type: string
            required:
            - serviceReference
            type: object
          status:
            description: InternalServiceExportStatus is written by the hub.
            properties:
              conditions:
                description: Conditions are Ready and Conflict, and EndpointsAccepted,
                  Degraded and Switching while they have something to report.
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
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: lastTransitionTime must be an RFC 3339 time
                  rule: self.all(c, c.lastTransitionTime == c.lastTransitionTime)
                - message: observedGeneration must be a whole number
                  rule: self.all(c, !has(c.observedGeneration) || c.observedGeneration
                    >= 0)
              exportedSince:
                description: |-
                  ExportedSince is the export's age by the hub's clock. The oldest export
                  wins conflicts.
                format: date-time
                type: string
                x-kubernetes-validations:
                - message: must be an RFC 3339 time
                  rule: self == self
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
