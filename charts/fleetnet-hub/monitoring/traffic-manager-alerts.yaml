# Prometheus alert rules for a hub that runs Traffic Manager.
groups:
- name: fleetnet-traffic-manager
  rules:
  - alert: FleetnetTrafficManagerDown
    expr: absent(leader_election_master_status{name="fleetnet-traffic-manager"} == 1)
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica of traffic-manager is the leader.
      description: Azure goes on answering and probing, but no endpoint follows its export, its weight or a drain.
  - alert: FleetnetProfileNotProgrammed
    expr: sum by (cluster) (fleetnet_traffic_manager_profiles{status=~"False|Unknown"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} TrafficManagerProfile(s) are not programmed."
      description: kubectl get tmp -A lists them, and their conditions name the cause.
  - alert: FleetnetBackendNotAccepted
    expr: sum by (cluster) (fleetnet_traffic_manager_backends{status=~"False|Unknown"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} TrafficManagerBackend(s) are not accepted."
      description: kubectl get tmb -A lists them, and their conditions name each cluster that is left out.
  - alert: FleetnetEndpointFailsProbes
    expr: sum by (cluster) (fleetnet_traffic_manager_endpoints{state="failing"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} Traffic Manager endpoint(s) fail their probes."
      description: The Degraded conditions of the TrafficManagerBackends name the clusters.
