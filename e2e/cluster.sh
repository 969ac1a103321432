#!/usr/bin/env bash
# Runs a command beside a fresh Kubernetes cluster that has Culvert's image, and beside the
# services of services.sh: cluster.sh kind|local COMMAND...
set -euo pipefail
# shellcheck source=scripts/tools.sh
source scripts/tools.sh
flavour=$1
shift
work=$(mktemp -d)
export CULVERT_E2E_IMAGE=localhost/culvert:test
scripts/rootfs.sh "$CULVERT_BIN_DIR" "$work/rootfs"

if [[ $flavour == kind ]]; then
  need_kind
  name=culvert-test-$$
  export KUBECONFIG=$work/kubeconfig
  trap 'kind delete cluster --name "$name"; rm -rf "$work"' EXIT
  kind create cluster --name "$name" --wait 120s
  tar -C "$work/rootfs" -c . | docker import --change 'ENV PATH=/usr/local/bin' - "$CULVERT_E2E_IMAGE"
  kind load docker-image --name "$name" "$CULVERT_E2E_IMAGE"
  # The tests are outside the cluster, and pods reach them at the gateway of kind's network.
  export CULVERT_E2E_ON_NODE="docker exec $name-control-plane"
  gateway=$(docker inspect --format '{{.NetworkSettings.Networks.kind.Gateway}}' "$name-control-plane")
  e2e/services.sh "$gateway" "$@"
else
  export LOCAL_CLUSTER_DIR=$cache/cluster LOCAL_CLUSTER_VOLUMES=4
  conda_install cluster-tools kubernetes-{server,node,client}' 1.34.3.*' 'kubernetes-helm 4.2.0.*' 'etcd 3.4.16.*' \
    'runc 1.4.1.*' 'coredns 1.8.4.*'
  export LOCAL_CLUSTER_PROGRAMS=$cache/cluster-tools/bin
  e2e/local-cluster.sh install
  # One cluster at a time. What a run that was killed has left behind goes first.
  exec 9>"$LOCAL_CLUSTER_DIR/lock"
  flock 9
  e2e/local-cluster.sh down
  trap 'e2e/local-cluster.sh down; rm -rf "$work"' EXIT
  e2e/local-cluster.sh up 9>&-
  e2e/local-cluster.sh load-image "$CULVERT_E2E_IMAGE" "$work/rootfs"
  eval "$(e2e/local-cluster.sh env)"
  # The tests run on the node itself.
  export CULVERT_E2E_ON_NODE="env PATH=$LOCAL_CLUSTER_DIR/tools/deb/usr/bin:/usr/bin:/bin"
  # shellcheck disable=SC2086
  $IN_CLUSTER e2e/services.sh "$NODE_IP" "$@" 9>&-
fi
