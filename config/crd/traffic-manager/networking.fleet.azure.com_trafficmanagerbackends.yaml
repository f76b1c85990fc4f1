---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: trafficmanagerbackends.networking.fleet.azure.com
spec:
  group: networking.fleet.azure.com
  names:
    categories:
    - fleet-networking
    kind: TrafficManagerBackend
    listKind: TrafficManagerBackendList
    plural: trafficmanagerbackends
    shortNames:
    - tmb
    singular: trafficmanagerbackend
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.profile.name
      name: Profile
      type: string
    - jsonPath: .spec.backend.name
      name: Backend
      type: string
    - jsonPath: .status.conditions[?(@.type=='Accepted')].status
      name: Is-Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TrafficManagerBackend gives a TrafficManagerProfile one endpoint for each cluster that exports a service.
          It lives on the hub, in the namespace of the profile and the service.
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
            description: TrafficManagerBackendSpec joins a service to a profile.
            properties:
              backend:
                description: Backend names an exported service.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: spec.backend is immutable
                  rule: self == oldSelf
              profile:
                description: Profile names a TrafficManagerProfile.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: spec.profile is immutable
                  rule: self == oldSelf
              weight:
                default: 1
                description: |-
                  Weight is shared among the endpoints by their exports' weights, and each share is rounded up.
                  So at 1 all endpoints are equal. 0 removes them.
                format: int64
                maximum: 1000
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
            required:
            - backend
            - profile
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: waiting for the Deployment fleetnet-traffic-manager
                reason: Pending
                status: Unknown
                type: Accepted
            description: TrafficManagerBackendStatus says what Azure has.
            properties:
              conditions:
                description: Conditions are Accepted, and Degraded while it reports
                  a fault.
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
              endpoints:
                description: Endpoints are sorted by cluster.
                items:
                  description: TrafficManagerEndpoint is one cluster's endpoint in
                    Azure.
                  properties:
                    disabled:
                      description: Disabled endpoints are in no DNS answer.
                      type: boolean
                    from:
                      description: EndpointSource is the export behind an endpoint.
                      properties:
                        cluster:
                          type: string
                        weight:
                          description: Weight is the export's, if the hub knows it.
                          format: int64
                          type: integer
                      required:
                      - cluster
                      type: object
                    monitorStatus:
                      description: |-
                        MonitorStatus is the outcome of Azure's probes, such as Online, Degraded or CheckingEndpoint.
                        Azure does not probe a disabled endpoint, which keeps its last outcome.
                      type: string
                    name:
                      description: Name is in lower case.
                      type: string
                    reason:
                      description: Reason is set while the member is not in ordinary
                        service.
                      type: string
                    resourceID:
                      type: string
                    target:
                      description: Target is the DNS name of the cluster's public
                        IP.
                      type: string
                    weight:
                      format: int64
                      type: integer
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
    - jsonPath: .spec.profile.name
      name: Profile
      type: string
    - jsonPath: .spec.backend.name
      name: Backend
      type: string
    - jsonPath: .status.conditions[?(@.type=='Accepted')].status
      name: Is-Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          TrafficManagerBackend gives a TrafficManagerProfile one endpoint for each cluster that exports a service.
          It lives on the hub, in the namespace of the profile and the service.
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
            description: TrafficManagerBackendSpec joins a service to a profile.
            properties:
              backend:
                description: Backend names an exported service.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: spec.backend is immutable
                  rule: self == oldSelf
              profile:
                description: Profile names a TrafficManagerProfile.
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: spec.profile is immutable
                  rule: self == oldSelf
              weight:
                default: 1
                description: |-
                  Weight is shared among the endpoints by their exports' weights, and each share is rounded up.
                  So at 1 all endpoints are equal. 0 removes them.
                format: int64
                maximum: 1000
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: must be a whole number
                  rule: self >= 0
            required:
            - backend
            - profile
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: waiting for the Deployment fleetnet-traffic-manager
                reason: Pending
                status: Unknown
                type: Accepted
            description: TrafficManagerBackendStatus says what Azure has.
            properties:
              conditions:
                description: Conditions are Accepted, and Degraded while it reports
                  a fault.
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
              endpoints:
                description: Endpoints are sorted by cluster.
                items:
                  description: TrafficManagerEndpoint is one cluster's endpoint in
                    Azure.
                  properties:
                    disabled:
                      description: Disabled endpoints are in no DNS answer.
                      type: boolean
                    from:
                      description: EndpointSource is the export behind an endpoint.
                      properties:
                        cluster:
                          type: string
                        weight:
                          description: Weight is the export's, if the hub knows it.
                          format: int64
                          type: integer
                      required:
                      - cluster
                      type: object
                    monitorStatus:
                      description: |-
                        MonitorStatus is the outcome of Azure's probes, such as Online, Degraded or CheckingEndpoint.
                        Azure does not probe a disabled endpoint, which keeps its last outcome.
                      type: string
                    name:
                      description: Name is in lower case.
                      type: string
                    reason:
                      description: Reason is set while the member is not in ordinary
                        service.
                      type: string
                    resourceID:
                      type: string
                    target:
                      description: Target is the DNS name of the cluster's public
                        IP.
                      type: string
                    weight:
                      format: int64
                      type: integer
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
