---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: trafficmanagerprofiles.networking.fleet.azure.com
spec:
  group: networking.fleet.azure.com
  names:
    categories:
    - fleet-networking
    kind: TrafficManagerProfile
    listKind: TrafficManagerProfileList
    plural: trafficmanagerprofiles
    shortNames:
    - tmp
    singular: trafficmanagerprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.dnsName
      name: DNS-Name
      type: string
    - jsonPath: .status.conditions[?(@.type=='Programmed')].status
      name: Is-Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TrafficManagerProfile is a DNS name in Azure Traffic Manager, NAMESPACE-NAME.trafficmanager.net.
          TrafficManagerBackends give it endpoints. It lives on the hub.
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
            description: TrafficManagerProfileSpec says where the profile lies, and
              how it probes its endpoints.
            properties:
              monitorConfig:
                description: MonitorConfig is the health probe. Without it, each of
                  its fields has its default.
                properties:
                  customHeaders:
                    description: CustomHeaders, such as Host, are sent with an HTTP
                      or HTTPS probe.
                    items:
                      description: MonitorHeader is a header of a probe.
                      properties:
                        name:
                          minLength: 1
                          type: string
                        value:
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  intervalInSeconds:
                    default: 30
                    enum:
                    - 10
                    - 30
                    format: int64
                    type: integer
                  path:
                    default: /
                    description: Path is what an HTTP or HTTPS probe asks for.
                    type: string
                  port:
                    default: 80
                    description: Port is a port of the exported Services.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self == self
                  protocol:
                    default: HTTP
                    description: MonitorProtocol is the protocol of a health probe.
                    enum:
                    - HTTP
                    - HTTPS
                    - TCP
                    type: string
                  timeoutInSeconds:
                    description: TimeoutInSeconds must be less than the interval.
                      The default is 10, or 9 at an interval of 10.
                    format: int64
                    maximum: 10
                    minimum: 5
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self >= 0
                  toleratedNumberOfFailures:
                    default: 3
                    description: ToleratedNumberOfFailures is how many probes in a
                      row may fail before the next failure takes an endpoint out.
                    format: int64
                    maximum: 9
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self >= 0
                type: object
              resourceGroup:
                description: ResourceGroup holds the profile, in the subscription
                  of the hub's cloud config.
                maxLength: 90
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: resourceGroup is immutable
                  rule: self == oldSelf
            required:
            - resourceGroup
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: waiting for the Deployment fleetnet-traffic-manager
                reason: Pending
                status: Unknown
                type: Programmed
            description: TrafficManagerProfileStatus says what Azure has.
            properties:
              conditions:
                description: Conditions has Programmed.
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
              dnsName:
                description: DNSName is the name that clients resolve.
                type: string
              resourceID:
                description: ResourceID is the profile's ID in Azure.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters
          rule: size(self.metadata.name) < 64
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.dnsName
      name: DNS-Name
      type: string
    - jsonPath: .status.conditions[?(@.type=='Programmed')].status
      name: Is-Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          TrafficManagerProfile is a DNS name in Azure Traffic Manager, NAMESPACE-NAME.trafficmanager.net.
          TrafficManagerBackends give it endpoints. It lives on the hub.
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
            description: TrafficManagerProfileSpec says where the profile lies, and
              how it probes its endpoints.
            properties:
              monitorConfig:
                description: MonitorConfig is the health probe. Without it, each of
                  its fields has its default.
                properties:
                  customHeaders:
                    description: CustomHeaders, such as Host, are sent with an HTTP
                      or HTTPS probe.
                    items:
                      description: MonitorHeader is a header of a probe.
                      properties:
                        name:
                          minLength: 1
                          type: string
                        value:
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  intervalInSeconds:
                    default: 30
                    enum:
                    - 10
                    - 30
                    format: int64
                    type: integer
                  path:
                    default: /
                    description: Path is what an HTTP or HTTPS probe asks for.
                    type: string
                  port:
                    default: 80
                    description: Port is a port of the exported Services.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self == self
                  protocol:
                    default: HTTP
                    description: MonitorProtocol is the protocol of a health probe.
                    enum:
                    - HTTP
                    - HTTPS
                    - TCP
                    type: string
                  timeoutInSeconds:
                    description: TimeoutInSeconds must be less than the interval.
                      The default is 10, or 9 at an interval of 10.
                    format: int64
                    maximum: 10
                    minimum: 5
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self >= 0
                  toleratedNumberOfFailures:
                    default: 3
                    description: ToleratedNumberOfFailures is how many probes in a
                      row may fail before the next failure takes an endpoint out.
                    format: int64
                    maximum: 9
                    minimum: 0
                    type: integer
                    x-kubernetes-validations:
                    - message: must be a whole number
                      rule: self >= 0
                type: object
              resourceGroup:
                description: ResourceGroup holds the profile, in the subscription
                  of the hub's cloud config.
                maxLength: 90
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: resourceGroup is immutable
                  rule: self == oldSelf
            required:
            - resourceGroup
            type: object
            x-kubernetes-validations:
            - message: timeoutInSeconds must be between 5 and 9 when intervalInSeconds
                is 10
              rule: '!has(self.monitorConfig) || !has(self.monitorConfig.timeoutInSeconds)
                || self.monitorConfig.timeoutInSeconds < self.monitorConfig.intervalInSeconds'
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: waiting for the Deployment fleetnet-traffic-manager
                reason: Pending
                status: Unknown
                type: Programmed
            description: TrafficManagerProfileStatus says what Azure has.
            properties:
              conditions:
                description: Conditions has Programmed.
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
              dnsName:
                description: DNSName is the name that clients resolve.
                type: string
              resourceID:
                description: ResourceID is the profile's ID in Azure.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters
          rule: size(self.metadata.name) < 64
    served: true
    storage: true
    subresources:
      status: {}
