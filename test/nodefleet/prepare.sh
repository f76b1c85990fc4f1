#!/usr/bin/env bash
# Usage: prepare.sh FOLDER
#
# Installs what the real-node fleet needs: its programs as links in FOLDER/bin, every image but the
# product's own in FOLDER/images, the charts, Cluster API's Cluster CRD and Gateway API's CRDs.
set -euo pipefail

if [ "$(uname)" != Linux ] || [ "$(id -u)" != 0 ]; then
	echo "The real-node fleet needs root on Linux." >&2
	exit 1
fi
mkdir -p "$1/bin" "$1/images"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin:/sbin

missing=()
for need in containerd:containerd runc:runc /usr/lib/cni/ptp:containernetworking-plugins nft:nftables ip:iproute2 \
	nsenter:util-linux dash:dash busybox:busybox-static socat:socat nc.openbsd:netcat-openbsd nslookup:dnsutils; do
	command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if [ ${#missing[@]} -gt 0 ]; then
	if ! command -v apt-get >/dev/null; then
		echo "Install the equivalents of these Debian packages: ${missing[*]}" >&2
		exit 1
	fi
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

for tool in etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubectl helm traefik; do
	path=$(hack/tools/install.sh $tool)
	ln -sf "$path" "$out/bin/$tool"
done

rm -rf "$out/charts"
cp -r charts "$out/charts"
go mod download sigs.k8s.io/cluster-api
install -m 644 "$(go list -m -f '{{.Dir}}' sigs.k8s.io/cluster-api)/core/config/crd/bases/cluster.x-k8s.io_clusters.yaml" "$out/cluster-crd.yaml"

gateway_api=sigs.k8s.io/gateway-api@v1.5.1 # the version that Traefik is built on
go mod download $gateway_api
mkdir -p "$out/gateway-api"
install -m 644 "$(go env GOMODCACHE)/$gateway_api"/config/crd/standard/*s.yaml "$out/gateway-api"

image=$(hack/tools/install.sh image)
coredns=$(hack/tools/install.sh coredns)
arch=$(go env GOHOSTARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

install -D "$coredns" "$work/coredns/coredns"
version=$(awk '/github.com\/coredns\/coredns v/ { print $NF }' hack/tools/coredns/go.mod)
"$image" -name "coredns/coredns:${version#v}" -entrypoint /coredns -user 65532:65532 \
	-output "$out/images/coredns.tar" "$arch=$work/coredns" >/dev/null

# No image can be pulled in the fleet, so one made of this machine's programs stands under every name
# that the tests ask for.
root=$work/toolbox
mkdir -p "$root/bin" "$root/tmp"
add() { # PROGRAM NAME
	local path
	path=$(command -v "$1")
	cp --remove-destination "$path" "$root/bin/$2"
	{ ldd "$path" 2>/dev/null || true; } | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' |
		xargs -r cp --parents --dereference -t "$root"
}
add busybox busybox
for applet in $(busybox --list); do
	[ "$applet" = busybox ] || ln -s busybox "$root/bin/$applet"
done
add dash sh # busybox's shell would run its own nc and nslookup, which lack options that the suite uses
add socat socat
add nc.openbsd nc
add nslookup nslookup
"$image" -name fleetnet/toolbox:test -name alpine/socat:1.7.4.4 -name nicolaka/netshoot:v0.15 -cmd 'sleep inf' \
	-output "$out/images/toolbox.tar" "$arch=$root" >/dev/null
