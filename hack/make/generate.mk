# What is derived from the Go types and their markers: deep copies, config/, and the charts' copies of config/.

API_GROUPS := $(notdir $(patsubst %/,%,$(wildcard apis/*/)))

# The packages whose +kubebuilder:rbac markers make up each program's ClusterRole.
# Membership has two, so that a hub without Cluster API does not grant the rights that only it needs.
ROLES := hub-net traffic-manager membership membership-cluster-api member-net mcs
RBAC_traffic-manager := controllers/hub/trafficmanager
RBAC_hub-net := $(filter-out $(RBAC_traffic-manager) %.go,$(wildcard controllers/hub/*))
RBAC_membership := controllers/membership/internal/hubside
RBAC_membership-cluster-api := controllers/membership/internal/clusterapi
RBAC_member-net := controllers/member
RBAC_mcs := controllers/multiclusterservice controllers/loadbalancer controllers/internal/mcsstate

.PHONY: generate generate-apis generate-rbac charts
generate: generate-apis generate-rbac ## Regenerate everything that is generated
	@$(MAKE) --no-print-directory charts
generate-apis: $(addprefix generate-api-,$(API_GROUPS)) ## Deep copies and CRDs; generate-api-GROUP does one folder of apis/
generate-rbac: $(addprefix generate-rbac-,$(ROLES)) ## ClusterRoles; generate-rbac-PROGRAM does one

charts: ## Copy the CRDs and roles in config/ into the charts, without regenerating them
	go run ./hack/manifests charts charts

generate-api-%: bin/controller-gen FORCE
	hack/generate-api.sh $*

generate-rbac-%: bin/controller-gen FORCE
	$(if $(wildcard $(RBAC_$*)),,$(error the role $* has no packages))
	bin/controller-gen rbac:roleName=fleetnet-$* output:rbac:dir=config/rbac/$* \
		$(patsubst %,paths=./%/...,$(wildcard $(RBAC_$*)))
