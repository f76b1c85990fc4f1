# Runs in the router's namespace, which has no default route: what is not for a cluster goes nowhere.
settings='
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
echo 0 >/proc/sys/net/ipv6/conf/all/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
ip link set lo up'
sh -ec "$settings"

# A bridge without an address of its own would change it with each node that is added.
ip -batch - <<END
link add subnet-{{.N}} address 02:00:00:00:00:0{{.N}} type bridge mcast_snooping 0
address add {{.Gateway.V4}}/24 dev subnet-{{.N}}
address add {{.Gateway.V6}}/64 dev subnet-{{.N}}
link set subnet-{{.N}} up
END
{{range .Nodes}}
ip netns add {{.ID}}
nsenter --net=/run/netns/{{.ID}} sh -ec "$settings"

ip -batch - <<END
link add {{.ID}} type veth peer name eth0 netns {{.ID}}
link set {{.ID}} master subnet-{{.N}} up
{{- if not .Overlay}}
route add {{.OwnPods.V4}} via {{.Address.V4}}
route add {{.OwnPods.V6}} via {{.Address.V6}}
{{- end}}
END

nsenter --net=/run/netns/{{.ID}} ip -batch - <<END
address add {{.Address.V4}}/24 dev eth0
address add {{.Address.V6}}/64 dev eth0
link set eth0 up
route add default via {{.Gateway.V4}}
route add ::/0 via {{.Gateway.V6}}
{{- range .Siblings}}
route add {{.OwnPods.V4}} via {{.Address.V4}}
route add {{.OwnPods.V6}} via {{.Address.V6}}
{{- end}}
END
{{if .Overlay}}
# Only the cluster's own nodes have a route to its pods, so a call that leaves the cluster takes the node's address.
nsenter --net=/run/netns/{{.ID}} nft -f - <<END
table inet overlay {
	chain postrouting {
		type nat hook postrouting priority srcnat
		ip saddr {{.Pods.V4}} ip daddr != {{.Pods.V4}} masquerade
		ip6 saddr {{.Pods.V6}} ip6 daddr != {{.Pods.V6}} masquerade
	}
}
END
{{end}}
{{- end}}
