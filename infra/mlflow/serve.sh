#!/bin/sh
# MLflow with logins, on PostgreSQL and S3. Secrets come from the environment, never from a
# command line: PG*, AWS_*, MLFLOW_AUTH_ADMIN_PASSWORD and MLFLOW_FLASK_SERVER_SECRET_KEY.
set -eu

bucket=mlflow
MLFLOW_AUTH_CONFIG_PATH="$(dirname "$0")/auth.ini"
export MLFLOW_AUTH_CONFIG_PATH MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

python - "$bucket" <<'PYTHON'
import sys

import boto3

s3 = boto3.client("s3")
if sys.argv[1] not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
    s3.create_bucket(Bucket=sys.argv[1])
PYTHON

exec mlflow server \
    --app-name basic-auth \
    --backend-store-uri postgresql+psycopg2:// \
    --artifacts-destination "s3://$bucket" \
    --host 0.0.0.0 \
    --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000 \
    --workers 2 \
    "$@"
