---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: internalserviceimports.networking.fleet.azure.com
spec:
  group: networking.fleet.azure.com
  names:
    categories:
    - fleet-networking
    kind: InternalServiceImport
    listKind: InternalServiceImportList
    plural: internalserviceimports
    shortNames:
    - internalsvcimport
    singular: internalserviceimport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceImportReference.namespacedName
      name: Service
      type: string
    - jsonPath: .spec.offer
      name: Offer
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          InternalServiceImport is a member's request for one service, with the hub's
          answer; or the hub's offer of a service to that member.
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
            description: InternalServiceImportSpec names the service.
            properties:
              offer:
                description: |-
                  Offer marks a record that the hub wrote to announce a standard export.
                  It brings no endpoints; a member that has the namespace sends a request.
                type: boolean
              serviceImportReference:
                description: ObjectReference names the object in a member cluster
                  that a record stands for.
                properties:
                  clusterId:
                    description: |-
                      ClusterID is the member's name. The hub refuses a record in which it
                      differs from the member whose namespace holds the record.
                    maxLength: 63
                    type: string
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
            required:
            - serviceImportReference
            type: object
          status:
            description: InternalServiceImportStatus is the hub's answer to a request.
            properties:
              affinity:
                description: Affinity says which clusters an importer prefers. Empty
                  means none.
                enum:
                - Local
                - Remote
                type: string
              clusters:
                description: Clusters are the exporters, by name.
                items:
                  description: ClusterStatus describes one exporter of a service.
                  properties:
                    cluster:
                      description: Cluster is the exporter's member name.
                      type: string
                    drained:
                      description: Drained is true while the exporter's weight is
                        0.
                      type: boolean
                    draining:
                      description: |-
                        Draining is true while the exporter's whole cluster is drained. It then gets
                        calls only if no other live exporter has a ready pod. Its priority is given
                        as 1000, so that importers that do not know this field avoid it too.
                      type: boolean
                    endpoints:
                      description: Endpoints is what the exporter publishes. Empty
                        means pods.
                      enum:
                      - Pods
                      - Nodes
                      type: string
                    exposure:
                      description: Exposure is how the exporter limits access to its
                        own Service.
                      properties:
                        internal:
                          description: Internal is true if the Service's load balancer
                            has a private address.
                          type: boolean
                        sourceRestricted:
                          description: SourceRestricted is true if it admits only
                            some source ranges or service tags.
                          type: boolean
                      type: object
                    podRanges:
                      description: |-
                        PodRanges is set for the importer itself, which applies it to its own
                        endpoints: the CIDRs, with commas, that the hub allows them to lie in.
                      type: string
                    priority:
                      description: 'Priority orders exporters: the lowest with ready
                        endpoints gets the traffic.'
                      format: int32
                      maximum: 1000
                      minimum: 0
                      type: integer
                      x-kubernetes-validations:
                      - message: must be a whole number
                        rule: self >= 0
                    sameRegion:
                      description: SameRegion is true if the exporter is known to
                        be in the importer's region.
                      type: boolean
                    stale:
                      description: Stale is true while the hub does not hear from
                        the exporter.
                      type: boolean
                    undrainedPriority:
                      description: UndrainedPriority is the exporter's own priority,
                        while it is draining.
                      format: int32
                      maximum: 1000
                      minimum: 0
                      type: integer
                      x-kubernetes-validations:
                      - message: must be a whole number
                        rule: self >= 0
                  required:
                  - cluster
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - cluster
                x-kubernetes-list-type: map
              exportedAnnotations:
                additionalProperties:
                  type: string
                type: object
              exportedLabels:
                additionalProperties:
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
              observedGeneration:
                description: |-
                  ObservedGeneration is the generation that the hub has answered. It tells
                  "nobody exports this" from "no answer yet".
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
              ownPodRanges:
                description: |-
                  OwnPodRanges are the CIDRs, with commas, that the hub has for the importer's
                  pods. The importer uses no other cluster's address that lies in them.
                type: string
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
                description: |-
                  Standard is true if a cluster exports the service through the standard
                  Multi-Cluster Services API.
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
              withheld:
                description: Withheld is true if an exporter does not list this member
                  as a consumer.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
