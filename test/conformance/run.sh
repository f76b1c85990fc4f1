#!/usr/bin/env bash
# Usage: run.sh REPORT_FOLDER [FLAG...]
#
# Runs the conformance suite on the clusters of KUBECONFIG, and fails unless every spec ran and passed.
# If OVERLAY is not empty, the specs that look up the addresses of a headless service's pods may fail.
# `make conformance` builds the suite first, and sets PROCS and OVERLAY.
set -euo pipefail

absolute() { case $1 in /*) echo "$1" ;; \~/*) echo "$HOME/${1#\~/}" ;; *) echo "$PWD/$1" ;; esac; }

bin=$(cd "$(dirname "$0")/../../bin" && pwd) reports=$1
shift

# The suite writes its reports where it runs, so relative paths would change their meaning.
if [ -n "${KUBECONFIG:-}" ]; then
	IFS=: read -ra files <<<"$KUBECONFIG"
	KUBECONFIG=$(for file in "${files[@]}"; do [ -z "$file" ] || absolute "$file"; done | paste -sd: -)
fi
mkdir -p "$reports"
cd "$reports"
rm -f report.html report.yaml

ln -sf "$bin/conformance" conformance.test
"$bin/ginkgo" --procs "$PROCS" --no-color conformance.test -- -organization fleetnet -project fleetnet "$@" ||
	[ -n "${OVERLAY:-}" ]

passed=$(sed -n 's/^passed: //p' report.yaml) total=$(sed -n 's/^total: //p' report.yaml)
echo "$passed of $total specs passed; the report is $reports/report.html"
excused=0
if [ -n "${OVERLAY:-}" ]; then
	excused=$(awk '/ desc: / { needsPods = /A DNS .* for a headless / } needsPods && / passed: false/ { n++ } END { print n + 0 }' report.yaml)
	echo "$excused more need a pod's own address, which a member that exports nodes does not publish"
fi
[ "$total" -gt 0 ] && [ $((passed + excused)) = "$total" ] && grep -qx 'suitefailure: ""' report.yaml
