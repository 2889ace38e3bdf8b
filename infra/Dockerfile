# From the repository's root:
#
#   docker build -f infra/Dockerfile -t raysynth:cpu .
#   docker build -f infra/Dockerfile -t raysynth:cuda --build-arg TORCH=cu130 .
#   docker build -f infra/Dockerfile -t raysynth:mlflow --target mlflow .

FROM python:3.11.14-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    DO_NOT_TRACK=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    AWS_EC2_METADATA_DISABLED=true \
    HOME=/home/raysynth
RUN useradd --uid 1000 --user-group --create-home raysynth
COPY constraints.txt /opt/
WORKDIR /home/raysynth


FROM base AS mlflow
COPY --chown=1000:1000 infra/mlflow/ /opt/mlflow/
RUN pip install --constraint /opt/constraints.txt --requirement /opt/mlflow/requirements.txt
USER 1000:1000
CMD ["sh", "/opt/mlflow/serve.sh"]


FROM base AS raysynth
# A build of PyTorch: cpu, or a CUDA one such as cu130, whose wheels bring CUDA's libraries.
ARG TORCH=cpu
RUN pip install --constraint /opt/constraints.txt \
    --extra-index-url "https://download.pytorch.org/whl/${TORCH}" torch
RUN --mount=target=/source,rw pip install --constraint /opt/constraints.txt /source
# Without an empty report address, Ray reports that reporting is off.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=""
# A head probes cloud providers' metadata addresses unless it finds this file.
RUN echo "{}" > "$HOME/ray_bootstrap_config.yaml"
# New volumes take their owner and mode from these folders.
RUN install -d -o 1000 -g 1000 -m 700 /out /checkpoints
USER 1000:1000
CMD ["raysynth", "--help"]
