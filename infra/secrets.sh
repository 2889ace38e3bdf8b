#!/bin/sh
# Writes random secrets for compose.yaml to .env beside it, or to the file named.
# An existing file is kept: the database and MLflow remember their first passwords.
set -euC
umask 077

for name in RAY_AUTH_TOKEN MLFLOW_PASSWORD MLFLOW_SECRET_KEY POSTGRES_PASSWORD S3_SECRET_KEY; do
    secret=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    echo "$name=$secret"
done > "${1:-$(dirname "$0")/.env}"
