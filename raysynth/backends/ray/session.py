"""Ray, started so that it contacts nobody, listens on loopback and leaves nothing behind.

Ray reads its switches on import, so the other modules here are imported inside `session` only.
"""

import logging
import os
import secrets
import shutil
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from signal import SIGTERM
from typing import Any

from raysynth.atomic import write_text
from raysynth.environment import environment, limit_spinning
from raysynth.errors import InputError, RaysynthError

EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or Ray reports that reporting is off
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",  # each report waits for one check
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "600",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # most reports carry losses but no score
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # its snapshots are never read
    # Each trial runs in a new thread. By default glibc would keep a heap for each thread, and ask
    # the system again for each large array. These keep one heap, which serves up to 32 MB at once.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}
LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, and no probe for the node's address
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one process less to start
}
REMOTE = {"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}  # a submitted job may set our switches too
CONNECT_SECONDS = 10


@contextmanager
def session(address: str | None, cpus: int | None, dashboard: bool, name: str) -> Iterator[None]:
    """Connect to the cluster at `address`, or start a private one on this machine.

    `name` names Ray's folder. It is random, but a resumed job keeps it, to clear what is left.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    local = address in (None, "", "local")
    everywhere = EVERYWHERE | limit_spinning() | cloud_switches()
    with ExitStack() as stack:
        stack.enter_context(environment(everywhere | (LOCAL if local else REMOTE)))
        import ray

        quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
        if local:
            folder = stack.enter_context(_private_folder(name))
            stack.callback(ray.shutdown)
            with environment(_private_home(Path(folder))):
                ray.init(
                    "local", num_cpus=cpus, include_dashboard=dashboard, _temp_dir=folder, **quiet
                )
        else:
            _check_address(str(address))
            stack.callback(ray.shutdown)
            try:
                ray.init(address, runtime_env={"env_vars": everywhere}, **quiet)
            except (ConnectionError, ray.exceptions.RayError) as error:
                message = f"the Ray cluster at {address} cannot be joined ({type(error).__name__})"
                raise InputError(message) from error
        # A scheduler's request to stop is taken as Ctrl-C. Ray's own handler would abort.
        stack.callback(signal.signal, SIGTERM, signal.signal(SIGTERM, signal.default_int_handler))
        try:
            yield
        except ray.exceptions.RayError as error:
            # A worker's own message might quote an answer.
            raise RaysynthError(f"work on the cluster failed ({type(error).__name__})") from error


def cloud_switches() -> dict[str, str]:
    """Unless told otherwise, the S3 client must not ask a metadata service for keys."""
    return {"AWS_EC2_METADATA_DISABLED": os.environ.get("AWS_EC2_METADATA_DISABLED", "true")}


def _check_address(address: str) -> None:
    """Ray itself tries a dead address for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not port.isdecimal():
        raise InputError(
            "a Ray address is HOST:PORT, on a node of the cluster; elsewhere, use `ray job submit`"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"no Ray cluster answers at {address}") from error


@contextmanager
def _private_folder(name: str) -> Iterator[str]:
    """A folder in TMPDIR, reached by a short link: a socket's path may have 107 bytes, and Ray
    adds some 85 to the folder's."""
    folder, link = Path(tempfile.gettempdir()) / f"raysynth-{name}", Path("/tmp") / f"r{name[:8]}"

    def clear() -> None:
        link.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)

    clear()  # a killed attempt may have left them
    folder.mkdir(mode=0o700)
    try:
        (folder / "ray").mkdir()  # Ray opens this one to all users, so its parent must not be
        link.symlink_to(folder / "ray")
        yield str(link)
    finally:
        clear()


def _private_home(folder: Path) -> dict[str, str]:
    """Ray reads its token here, and probes cloud providers unless it finds this YAML file."""
    write_text(folder / "ray_bootstrap_config.yaml", "{}")
    (folder / ".ray").mkdir(mode=0o700)
    write_text(folder / ".ray" / "auth_token", _token(), private=True)
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


@cache
def _token() -> str:
    """One for the process, since Ray keeps the first that it reads."""
    return secrets.token_hex(32)
