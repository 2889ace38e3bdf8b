"""What can be told of infra/ by reading it. infra/validate.sh asks Compose and Kubernetes."""

import configparser
import copy
import functools
import gzip
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft4Validator

from benchmarks.surveys import shared_folder

ROOT = Path(__file__).parents[1]
INFRA = ROOT / "infra"
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
SECRET = re.compile("PASSWORD|TOKEN|SECRET")

DOCKERFILE = (INFRA / "Dockerfile").read_text().replace("\\\n", " ")
COMPOSE = yaml.load((INFRA / "compose.yaml").read_text(), LOADER)
SERVICES = COMPOSE["services"]
MANIFESTS = [
    manifest
    for path in sorted((INFRA / "kuberay").glob("*.yaml"))
    for manifest in yaml.load_all(path.read_text(), LOADER)
]
KINDS = {manifest["kind"]: manifest for manifest in MANIFESTS}
CLUSTER = KINDS["RayCluster"]["spec"]
HEAD, *WORKERS = PODS = [
    group["template"]["spec"] for group in [CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]]
]
JOBS = [KINDS["RayJob"]["spec"], KINDS["RayCronJob"]["spec"]["jobTemplate"]]
CRON_LINE = (INFRA / "crontab").read_text().splitlines()[-1]


def closed(schema):
    """The schema, refusing the unknown fields that Kubernetes would silently drop."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: closed(one) for name, one in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = closed(schema[key])
    return schema


@functools.cache
def validator(api_version, kind):
    shared = shared_folder()
    if shared is None or not (shared / "kuberay").is_dir():
        pytest.skip("RAYSYNTH_SHARED does not name a folder with KubeRay's CRDs in kuberay/")
    group, version = api_version.split("/")
    packed = (shared / "kuberay" / f"{group}_{kind.lower()}s.yaml.gz").read_bytes()
    versions = yaml.load(gzip.decompress(packed), LOADER)["spec"]["versions"]
    (schema,) = [one["schema"]["openAPIV3Schema"] for one in versions if one["name"] == version]
    return Draft4Validator(closed(schema))


def faults(manifest):
    errors = validator(manifest["apiVersion"], manifest["kind"]).iter_errors(manifest)
    return [f"{error.json_path}: {error.message}" for error in errors]


def instructions(stage, name):
    """The arguments of a stage's instructions of one name, after those that it inherits."""
    parent, body = re.search(rf"(?ms)^FROM (\S+) AS {stage}$(.*?)(?=^FROM|\Z)", DOCKERFILE).groups()
    inherited = [] if ":" in parent else instructions(parent, name)
    return inherited + re.findall(rf"(?m)^{name} (.*)", body)


def image_environment(stage):
    return dict(pair.split("=", 1) for pair in shlex.split(" ".join(instructions(stage, "ENV"))))


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayCronJob"])
def test_manifests_fit_kuberays_schemas(kind):
    assert not faults(KINDS[kind])


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("RayCluster", "authOptions.mode", "password"),
        ("RayCluster", "headGroupSpec.template.spec.containers.0.securityContext.runAsUsr", 1),
        ("RayCluster", "workerGroupSpecs.0.replicas", "two"),
        ("RayJob", "entryPoint", "true"),
        ("RayCronJob", "concurrencyPolicy", "Forbid"),
    ],
)
def test_a_wrong_manifest_is_refused(kind, path, value):
    manifest = copy.deepcopy(KINDS[kind])
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    functools.reduce(lambda part, key: part[key], parents, manifest["spec"])[last] = value
    assert any(last in fault for fault in faults(manifest))


def test_ray_asks_for_a_token():
    assert image_environment("raysynth")["RAY_AUTH_MODE"] == "token"
    for name in ("head", "worker"):
        assert "RAY_AUTH_TOKEN" in SERVICES[name]["environment"]
    assert CLUSTER["authOptions"] == {"mode": "token"}
    assert f"\nray=={CLUSTER['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()


def test_telemetry_is_off():
    for stage in ("mlflow", "raysynth"):
        switches = image_environment(stage)
        assert switches["MLFLOW_DISABLE_TELEMETRY"] == "true"
        assert switches["AWS_EC2_METADATA_DISABLED"] == "true"
        assert switches["MLFLOW_MODEL_CATALOG_URI"] == ""
    assert switches["RAY_USAGE_STATS_ENABLED"] == "0"
    assert switches["RAY_USAGE_STATS_REPORT_URL"] == ""
    assert any("$HOME/ray_bootstrap_config.yaml" in run for run in instructions("raysynth", "RUN"))
    assert "-master.telemetry=false" in SERVICES["s3"]["command"]


def test_nothing_overrides_the_images_switches():
    names = {name for service in SERVICES.values() for name in service["environment"]}
    assert not names & set(image_environment("raysynth"))
    assert not [one for pod in PODS for one in pod["containers"] if "env" in one]
    assert not [job for job in JOBS if "runtimeEnvYAML" in job]


def test_every_secret_is_required_random_and_private(tmp_path):
    required = set()
    for service in SERVICES.values():
        for name, value in service["environment"].items():
            if SECRET.search(name):
                variable = re.fullmatch(r"\$\{(\w+):\?[^}]*\}", value)
                assert variable, name
                required.add(variable[1])
    assert not SECRET.search(DOCKERFILE)
    assert "Secret" not in KINDS

    command = [INFRA / "secrets.sh", file := tmp_path / "env"]
    subprocess.run(command, check=True)
    written = file.read_text()
    secrets = dict(line.split("=") for line in written.splitlines())
    assert set(secrets) == required
    assert len({secret for secret in secrets.values() if len(secret) == 64}) == len(required)
    assert file.stat().st_mode & 0o077 == 0
    assert subprocess.run(command, capture_output=True).returncode != 0
    assert file.read_text() == written


def test_mlflow_asks_for_a_login():
    assert "serve.sh" in instructions("mlflow", "CMD")[-1]
    assert not {"command", "entrypoint"} & set(SERVICES["mlflow"])
    assert "--app-name basic-auth" in (INFRA / "mlflow/serve.sh").read_text()
    settings = configparser.ConfigParser()
    settings.read(INFRA / "mlflow/auth.ini")
    assert settings["mlflow"]["default_permission"] == "NO_PERMISSIONS"
    assert "admin_password" not in settings["mlflow"]


@pytest.mark.parametrize("name", SERVICES)
def test_no_service_is_root(name):
    service = SERVICES[name]
    user = service.get("user") or instructions(service["build"]["target"], "USER")[-1]
    assert user.split(":")[0] not in ("0", "root")
    assert service["cap_drop"] == ["ALL"]
    assert not service.get("privileged")


def test_no_pod_is_root():
    labels = KINDS["Namespace"]["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    for pod in PODS:
        assert pod["securityContext"]["runAsNonRoot"]
        assert instructions("raysynth", "USER")[-1].startswith(
            f"{pod['securityContext']['runAsUser']}:"
        )
    # The operator's own submitter pod would be refused at that level.
    assert {job["submissionMode"] for job in JOBS} == {"HTTPMode"}


def test_only_ports_with_a_login_are_published_and_on_loopback():
    ports = {port for service in SERVICES.values() for port in service.get("ports", [])}
    assert ports == {"127.0.0.1:8265:8265", "127.0.0.1:5000:5000"}
    modes = {name: one["network_mode"] for name, one in SERVICES.items() if "network_mode" in one}
    assert modes == {"mlflow": "service:s3"}
    assert [flag for flag in SERVICES["s3"]["command"] if "bind" in flag] == ["-ip.bind=127.0.0.1"]
    assert all(COMPOSE["networks"][name]["internal"] for name in SERVICES["postgres"]["networks"])

    assert CLUSTER["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert not {"Service", "Ingress"} & set(KINDS)
    assert not re.search("hostPort|hostNetwork|enableIngress", str(CLUSTER))
    assert KINDS["NetworkPolicy"]["spec"]["policyTypes"] == ["Ingress", "Egress"]


def test_workers_have_neither_the_surveys_nor_mlflows_login():
    assert SERVICES["worker"]["volumes"] == ["checkpoints:/checkpoints"]
    assert list(SERVICES["worker"]["environment"]) == ["RAY_AUTH_TOKEN"]
    for pod in WORKERS:
        assert [volume["name"] for volume in pod["volumes"]] == ["checkpoints"]
        assert not [one for one in pod["containers"] if "envFrom" in one]


@pytest.mark.parametrize("job", JOBS, ids=["run", "retrain"])
def test_jobs_keep_their_state_on_the_clusters_volumes(job):
    def claim(pod, path):
        mounts = pod["containers"][0]["volumeMounts"]
        (name,) = [one["name"] for one in mounts if Path(path).is_relative_to(one["mountPath"])]
        (volume,) = [one for one in pod["volumes"] if one["name"] == name]
        return claims[volume["persistentVolumeClaim"]["claimName"]]

    claims = {one["metadata"]["name"]: one for one in MANIFESTS if one["kind"].endswith("Claim")}
    assert job["clusterSelector"] == {"ray.io/cluster": KINDS["RayCluster"]["metadata"]["name"]}
    assert claim(HEAD, re.search(r"--out (\S+)", job["entrypoint"])[1])
    storage = re.search(r"cluster\.storage=(\S+)", job["entrypoint"])[1]
    for pod in PODS:
        assert claim(pod, storage)["spec"]["accessModes"] == ["ReadWriteMany"]


def test_schedules_are_times_of_day():
    """KubeRay's schema takes any text."""
    for schedule in (KINDS["RayCronJob"]["spec"]["schedule"], CRON_LINE):
        assert re.match(r"[1-5]?\d (1?\d|2[0-3]) \* \* \*( |$)", schedule)


@pytest.mark.parametrize("status", [0, 3])
def test_the_cron_line_logs_privately_and_speaks_only_of_failure(tmp_path, status):
    program = tmp_path / "raysynth/.venv/bin/raysynth"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\necho "$1"; exit {status}')
    program.chmod(0o700)
    command = CRON_LINE.split(maxsplit=5)[-1]
    assert "%" not in command  # cron reads it as a line break
    said = subprocess.check_output(command, shell=True, env={"HOME": str(tmp_path)}, text=True)
    assert (f"exited with {status}" in said) if status else not said
    log = tmp_path / "raysynth/retrain.log"
    assert log.read_text() == "retrain\n"
    assert log.stat().st_mode & 0o077 == 0


def test_images_are_pinned_and_get_only_the_files_named():
    images = [one["image"] for one in SERVICES.values() if "image" in one]
    for image in images + re.findall(r"(?m)^FROM (?!base )(\S+)", DOCKERFILE):
        assert re.search(r":\d+\.\d+", image)
    first, *rest = re.findall(r"(?m)^[^#\n].*", (ROOT / ".dockerignore").read_text())
    assert first == "*"
    sent = {path for pattern in rest for path in ROOT.glob(pattern.removeprefix("!"))}
    assert all(path.is_file() for path in sent)
    needed = [*(ROOT / "raysynth").rglob("*"), *(INFRA / "mlflow").iterdir()]
    assert {path for path in needed if path.is_file() and "__pycache__" not in path.parts} <= sent
