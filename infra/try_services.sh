#!/usr/bin/env bash
# Runs the cluster test against the services of compose.yaml, on loopback and without containers:
# MLflow with logins on PostgreSQL, and SeaweedFS for artifacts and checkpoints.
#
#   unshare --net sh -c 'ip link set lo up && infra/try_services.sh'
#
# It needs conda-forge's postgresql and seaweedfs, raysynth[dev] and mlflow/requirements.txt.
set -euo pipefail

cd "$(dirname "$0")/.."
work=$(mktemp -d)
groups=()
clean_up() {
    for group in "${groups[@]}"; do
        kill -KILL -- "-$group" && wait "$group" || true
    done 2>/dev/null
    rm -rf "$work"
}
trap clean_up EXIT

start() {
    setsid "$@" >>"$work/log" 2>&1 &
    groups+=($!)
}
await() {
    local deadline=$((SECONDS + 180))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            tail "$work/log" >&2
            echo "no answer to: $*" >&2
            exit 1
        fi
        sleep 1
    done
}
answers() { python -c 'import sys, urllib.request as web; web.urlopen(sys.argv[1], None, 5)' "$1"; }
secret() { python -c 'import secrets; print(secrets.token_hex(16))'; }

PGPASSWORD=$(secret) AWS_ACCESS_KEY_ID=$(secret) AWS_SECRET_ACCESS_KEY=$(secret)
MLFLOW_AUTH_ADMIN_PASSWORD=$(secret) MLFLOW_FLASK_SERVER_SECRET_KEY=$(secret)
export PGPASSWORD AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
export MLFLOW_AUTH_ADMIN_PASSWORD MLFLOW_FLASK_SERVER_SECRET_KEY
export PGHOST=127.0.0.1 PGUSER=mlflow PGDATABASE=mlflow no_proxy=127.0.0.1
export AWS_ENDPOINT_URL=http://127.0.0.1:8333 AWS_DEFAULT_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=

mkdir "$work/database" "$work/s3"
echo "$PGPASSWORD" >"$work/password"
owner=()
if ((EUID == 0)); then # PostgreSQL refuses root
    chown -R nobody "$work"
    owner=(setpriv --reuid nobody --regid nogroup --clear-groups)
fi
"${owner[@]}" initdb -D "$work/database" -U mlflow -A scram-sha-256 --pwfile "$work/password" \
    -E UTF8 >/dev/null
start "${owner[@]}" postgres -D "$work/database" -h 127.0.0.1 -k "$work/database"
start weed server -dir="$work/s3" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.volumeSizeLimitMB=64 -volume.max=0 -s3 -s3.iam=false -s3.port.iceberg=0
await createdb mlflow
await answers $AWS_ENDPOINT_URL/healthz
start sh infra/mlflow/serve.sh --host 127.0.0.1
await answers http://127.0.0.1:5000/health

MLFLOW_TRACKING_USERNAME=admin MLFLOW_TRACKING_PASSWORD=$MLFLOW_AUTH_ADMIN_PASSWORD \
    RAYSYNTH_TEST_TRACKING=http://127.0.0.1:5000 RAYSYNTH_TEST_STORAGE=s3://mlflow/checkpoints \
    python -m pytest tests/jobs/test_cluster.py

echo "PostgreSQL holds $(psql -Atc 'select count(*) from runs') runs."
python - <<'PYTHON'
import boto3

keys = [one["Key"] for one in boto3.client("s3").list_objects_v2(Bucket="mlflow")["Contents"]]
assert any(key.endswith("model.safetensors") for key in keys)
assert not [key for key in keys if key.startswith("checkpoints/") and not key.endswith("/")]
print(f"S3 holds {len(keys)} artifacts, with the model, and no checkpoint is left.")
PYTHON
