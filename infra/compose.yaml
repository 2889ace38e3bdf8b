# Ray and MLflow on one host. See docs/deployment.md.
name: raysynth

x-service: &service
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray: &ray
  <<: *service
  build: { context: .., dockerfile: infra/Dockerfile, target: raysynth }
  shm_size: 4gb # for the object store

x-ray-token: &ray-token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run infra/secrets.sh}

x-s3-login: &s3-login
  AWS_ACCESS_KEY_ID: mlflow
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run infra/secrets.sh}

x-health: &health
  interval: 30s
  timeout: 20s
  start_period: 2m

services:
  # The driver runs here, so only the head has the surveys, the output and MLflow's login.
  head:
    <<: *ray
    command: ray start --head --block --num-cpus=0 --dashboard-host=0.0.0.0
    environment:
      <<: *ray-token
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: admin
      MLFLOW_TRACKING_PASSWORD: &mlflow-password ${MLFLOW_PASSWORD:?run infra/secrets.sh}
    ports: ["127.0.0.1:8265:8265"]
    volumes:
      - ${RAYSYNTH_DATA:?name the folder of surveys and job files}:/data:ro
      - out:/out
      - checkpoints:/checkpoints
    healthcheck:
      <<: *health
      test: [CMD, ray, health-check, "--address=127.0.0.1:6379"]
    depends_on:
      mlflow: { condition: service_healthy }

  worker:
    <<: *ray
    command: ray start --block --address=head:6379 --num-cpus=${RAYSYNTH_WORKER_CPUS:-2}
    environment: *ray-token
    volumes: ["checkpoints:/checkpoints"]
    deploy:
      replicas: ${RAYSYNTH_WORKERS:-2}
    depends_on:
      head: { condition: service_healthy }

  mlflow:
    <<: *service
    build: { context: .., dockerfile: infra/Dockerfile, target: mlflow }
    network_mode: service:s3
    environment:
      <<: *s3-login
      AWS_ENDPOINT_URL: http://127.0.0.1:8333
      AWS_DEFAULT_REGION: us-east-1
      PGHOST: postgres
      PGUSER: &database mlflow
      PGDATABASE: *database
      PGPASSWORD: &database-password ${POSTGRES_PASSWORD:?run infra/secrets.sh}
      MLFLOW_AUTH_ADMIN_PASSWORD: *mlflow-password
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?run infra/secrets.sh}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_healthy, restart: true }

  # SeaweedFS asks for no login on its master, volume, filer and gRPC ports, and a gRPC port opens
  # wherever the S3 port does. So all of it stays on loopback, in a network namespace that only
  # MLflow shares. The port and the alias below are MLflow's.
  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    user: "1000:1000"
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.iam=false
      - -s3.port.iceberg=0
    environment: *s3-login
    ports: ["127.0.0.1:5000:5000"]
    networks:
      default: { aliases: [mlflow] }
      database: {}
    volumes: ["artifacts:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  postgres:
    <<: *service
    image: postgres:18.6-trixie
    user: postgres
    environment:
      POSTGRES_USER: *database
      POSTGRES_PASSWORD: *database-password
    networks: [database]
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1]

networks:
  database: { internal: true }

volumes:
  artifacts:
  checkpoints:
  database:
  out:
