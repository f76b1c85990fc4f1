#!/usr/bin/env bash
# Usage: install.sh TOOL [KUBERNETES_VERSION]
#
# Prints the path of a pinned tool, and installs it first if it is missing. Tools are kept by version
# in a cache outside the checkout, so a fresh clone finds them there. KUBERNETES_VERSION, such as 1.31,
# asks for that minor version of one of Kubernetes's own programs; `install.sh --kubernetes-versions` lists them.
set -euo pipefail

# One patch release of each supported minor version. The last is the default.
kubernetes_versions='1.29.4 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3'
setup_envtest_version=v0.24.1
golangci_lint_version=2.12.2
helm_version=4.2.0
traefik_version=3.7.1
apidiff_version=v0.0.0-20261211212107-2c960c75c82f
# controller-gen, etcd, clusterctl and cluster-api-manager are pinned in go.mod.

tool=${1:?usage: install.sh TOOL [KUBERNETES_VERSION]}
wanted_minor=${2:-}
here=$(cd "$(dirname "$0")" && pwd)
cache=${FLEETNET_TOOLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fleetnet/tools}
# Tools run on this machine, whatever the product is being built for.
unset GOOS GOARCH
export CGO_ENABLED=0 GOWORK=off

if [ "$tool" = --kubernetes-versions ]; then
	for version in $kubernetes_versions; do echo "${version%.*}"; done
	exit
fi

kubernetes_version=
for version in $kubernetes_versions; do
	if [ -z "$wanted_minor" ] || [ "${version%.*}" = "$wanted_minor" ]; then
		kubernetes_version=$version
	fi
done
if [ -z "$kubernetes_version" ]; then
	echo "install.sh: Kubernetes $wanted_minor is not pinned; name the minor version of one of $kubernetes_versions" >&2
	exit 2
fi
envtest_kubernetes_version=${kubernetes_version%.*}.x # setup-envtest does not offer every patch release

# cached VERSION INSTALLER [ARG...] runs an installer, which must leave the tool at $work/$tool. The
# tool appears in the cache by a rename, so concurrent or interrupted runs never expose half a file.
cached() {
	local version=$1 path=$cache/$tool-$1/$tool
	shift
	if [ ! -x "$path" ]; then
		echo "Installing $tool $version into $cache (once)" >&2
		mkdir -p "$(dirname "$path")"
		work=$(mktemp -d "$cache/.install.XXXXXX")
		trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
		"$@" >&2
		mv -f "$work/$tool" "$path"
	fi
	echo "$path"
}

pinned() { awk -v module="$1" '$1 == module && $2 ~ /^v/ { print $2 }' "$here/go.mod"; }
has_conda() { command -v micromamba >/dev/null; }

from_tools_module() { "$here/../with-progress.sh" "Building $tool" go build -C "$here" -ldflags="-s -w ${2:-}" -o "$work/$tool" "$1"; }
# own_module FOLDER GO_COMMAND... PACKAGE builds a tool that has a module to itself, anew whenever a file there changes.
own_module() {
	local dir=$here/$1
	shift
	cached "$(cat "$dir"/go.mod "$dir"/*.go | cksum | cut -d' ' -f1)" from_own_module "$dir" "$@"
}
from_own_module() { (cd "$1" && shift && go "${@:1:$#-1}" -ldflags='-s -w' -o "$work/$tool" "${@: -1}"); }
from_go_install() { GOBIN=$work go install -ldflags='-s -w' "$1"; }

from_conda() {
	micromamba create --yes --quiet --no-deps --override-channels --channel conda-forge --prefix "$work/env" "$1"
	cp "$work/env/bin/$tool" "$work/$tool"
}

from_envtest() {
	local setup assets
	setup=$("$here/install.sh" setup-envtest)
	assets=$("$setup" use "$envtest_kubernetes_version" --bin-dir "$cache/envtest" --print path)
	cp "$assets/$tool" "$work/$tool"
}

kubernetes_tool() {
	if has_conda; then
		cached "$kubernetes_version" from_conda "$1=$kubernetes_version"
	else
		cached "$envtest_kubernetes_version" from_envtest
	fi
}

# node_tool CONDA_PACKAGE [VERSION] installs a program that only the real-node fleet needs; envtest has none of them.
node_tool() {
	local version=${2:-$kubernetes_version}
	if ! has_conda && [ ! -x "$cache/$tool-$version/$tool" ]; then
		echo "$tool comes from conda-forge: install micromamba, or put $tool $version into KUBEBUILDER_ASSETS" >&2
		exit 1
	fi
	cached "$version" from_conda "$1=$version"
}

# conda_or_go VERSION CONDA_PACKAGE GO_PACKAGE
conda_or_go() {
	if has_conda; then
		cached "$1" from_conda "$2=$1"
	else
		cached "$1" from_go_install "$3@v$1"
	fi
}

# That folder has one version, which need not be the one asked for.
if [ -n "${KUBEBUILDER_ASSETS:-}" ] && [ -z "$wanted_minor" ]; then
	if [ -x "$KUBEBUILDER_ASSETS/$tool" ]; then
		echo "$(cd "$KUBEBUILDER_ASSETS" && pwd)/$tool"
		exit
	elif [ "$tool" = kube-apiserver ]; then
		echo "KUBEBUILDER_ASSETS is $KUBEBUILDER_ASSETS, which has no kube-apiserver: correct it or unset it" >&2
		exit 1
	fi
fi

case $tool in
apidiff)
	# It reads the compiler's export data, so each version of Go needs its own.
	cached "$apidiff_version-$(go env GOVERSION)" from_go_install "golang.org/x/exp/cmd/apidiff@$apidiff_version"
	;;
controller-gen)
	cached "$(pinned sigs.k8s.io/controller-tools)" from_tools_module sigs.k8s.io/controller-tools/cmd/controller-gen
	;;
etcd)
	cached "$(pinned go.etcd.io/etcd/server/v3)" from_tools_module go.etcd.io/etcd/server/v3
	;;
clusterctl)
	version=$(pinned sigs.k8s.io/cluster-api)
	cached "$version" from_tools_module sigs.k8s.io/cluster-api/cmd/clusterctl "-X sigs.k8s.io/cluster-api/version.gitVersion=$version"
	;;
cluster-api-manager)
	cached "$(pinned sigs.k8s.io/cluster-api)" from_tools_module sigs.k8s.io/cluster-api/core
	;;
setup-envtest)
	cached "$setup_envtest_version" from_go_install "sigs.k8s.io/controller-runtime/tools/setup-envtest@$setup_envtest_version"
	;;
kube-apiserver) kubernetes_tool kubernetes-server ;;
kube-controller-manager | kube-scheduler) node_tool kubernetes-server ;;
kubelet | kube-proxy) node_tool kubernetes-node ;;
traefik) node_tool traefik "$traefik_version" ;;
coredns | image) own_module "$tool" build . ;;
conformance) own_module ../../test/conformance test -c . ;;
ginkgo) own_module ../../test/conformance build github.com/onsi/ginkgo/v2/ginkgo ;;
kubectl) kubernetes_tool kubernetes-client ;;
golangci-lint) conda_or_go "$golangci_lint_version" golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
helm) conda_or_go "$helm_version" kubernetes-helm helm.sh/helm/v4/cmd/helm ;;
*)
	echo "install.sh: no tool is called $tool" >&2
	exit 2
	;;
esac
