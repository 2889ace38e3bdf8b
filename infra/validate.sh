#!/usr/bin/env bash
# Checks the Compose files with Compose, and the manifests with a throwaway Kubernetes API server
# on loopback. No container is started, and none of your clusters is contacted.
#
#   infra/validate.sh [FOLDER]    # of KubeRay's CRDs; by default $RAYSYNTH_SHARED/kuberay
#
# It needs Compose, etcd, kube-apiserver, kubectl and openssl. conda-forge has them as
# docker-compose, etcd, kubernetes-server, kubernetes-client and openssl.
set -euo pipefail

infra=$(dirname "$0")
crds=${1:-${RAYSYNTH_SHARED:?name the folder of CRDs}/kuberay}
work=$(mktemp -d)
servers=()
clean_up() {
    for server in "${servers[@]}"; do
        kill -KILL "$server" && wait "$server" || true
    done 2>/dev/null
    rm -rf "$work"
}
trap clean_up EXIT

compose() {
    if command -v docker-compose >/dev/null; then docker-compose "$@"; else docker compose "$@"; fi
}
"$infra/secrets.sh" "$work/env"
echo "RAYSYNTH_DATA=$work" >>"$work/env"
files=()
for file in compose.yaml compose.cuda.yaml; do
    files+=(--file "$infra/$file")
    compose --env-file "$work/env" "${files[@]}" config --quiet
    echo "$file is valid"
done

etcd=http://127.0.0.1:23790
peer=http://127.0.0.1:23800
port=16443
token=$(openssl rand -hex 16)
echo "$token,validate,1,system:masters" >"$work/tokens"
openssl genrsa -out "$work/key" 2048 2>/dev/null
etcd --data-dir "$work/etcd" --listen-client-urls $etcd --advertise-client-urls $etcd \
    --listen-peer-urls $peer --initial-advertise-peer-urls $peer --initial-cluster default=$peer \
    >>"$work/log" 2>&1 &
servers+=($!)
kube-apiserver --etcd-servers $etcd --cert-dir "$work" --secure-port $port \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --token-auth-file "$work/tokens" --authorization-mode RBAC \
    --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer validate \
    --service-account-key-file "$work/key" --service-account-signing-key-file "$work/key" \
    >>"$work/log" 2>&1 &
servers+=($!)

export KUBECONFIG=$work/config KUBECACHEDIR=$work/cache
{
    kubectl config set-cluster validate --server https://127.0.0.1:$port \
        --certificate-authority "$work/apiserver.crt"
    kubectl config set-credentials validate --token "$token"
    kubectl config set-context validate --cluster validate --user validate
    kubectl config use-context validate
} >/dev/null
until kubectl get --raw /readyz >/dev/null 2>&1; do
    if ((SECONDS > 120)); then
        tail "$work/log" >&2
        echo "the API server did not start" >&2
        exit 1
    fi
    sleep 1
done

for crd in "$crds"/ray.io_*.yaml*; do
    gzip -dcf "$crd" | kubectl create --filename - >/dev/null
done
kubectl wait --for condition=Established crd --all --timeout 60s >/dev/null
kubectl create --validate=strict --filename "$infra/kuberay/namespace.yaml"
for file in cluster job retrain; do
    kubectl create --validate=strict --filename "$infra/kuberay/$file.yaml"
done

# A CRD does not check its pod templates as pods, nor against the namespace's security level.
kubectl create serviceaccount default --namespace raysynth >/dev/null
for group in headGroupSpec 'workerGroupSpecs[0]'; do
    spec=$(kubectl get raycluster raysynth --namespace raysynth \
        --output "jsonpath={.spec.$group.template.spec}")
    echo "{\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"${group%%Group*}\"}, \"spec\": $spec}" |
        kubectl create --namespace raysynth --dry-run=server --validate=strict --filename -
done

if refusal=$(sed 's/authOptions:/authOption:/' "$infra/kuberay/cluster.yaml" |
    kubectl create --dry-run=server --validate=strict --filename - 2>&1) ||
    [[ $refusal != *'unknown field "spec.authOption"'* ]]; then
    echo "a misspelt field was not refused: $refusal" >&2
    exit 1
fi
echo "the manifests are valid, and a misspelt field is refused"
