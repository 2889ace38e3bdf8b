"""Ray, started so that it contacts nobody, listens on loopback and leaves nothing behind.

Ray reads its switches on import, so the other modules here are imported inside `session` only.
"""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from raysynth.errors import InputError

EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or Ray reports that reporting is off
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",  # each report waits for one check
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "600",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # most reports carry losses but no score
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}
LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, and no probe for the node's address
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
}


@contextmanager
def session(address: str | None, cpus: int | None, dashboard: bool) -> Iterator[None]:
    """Connect to the cluster at `address`, or start a private one on this machine."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, EVERYWHERE | ({} if address else LOCAL)))
        import ray

        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address:
            stack.callback(ray.shutdown)
            try:
                ray.init(address, runtime_env={"env_vars": EVERYWHERE}, **quiet)
            except ConnectionError:
                raise InputError(f"no Ray cluster answers at {address}") from None
        else:
            folder = stack.enter_context(_private_folder())
            stack.callback(ray.shutdown)
            with patch.dict(os.environ, _private_home(Path(folder))):
                ray.init(
                    "local", num_cpus=cpus, include_dashboard=dashboard, _temp_dir=folder, **quiet
                )
        yield


@contextmanager
def _private_folder() -> Iterator[str]:
    """In the user's temporary folder, but under a short name: Ray's sockets lie some 85 bytes
    deeper, and a socket's path may have 107."""
    with tempfile.TemporaryDirectory(prefix="raysynth-", ignore_cleanup_errors=True) as folder:
        link = Path("/tmp") / f"r{secrets.token_hex(4)}"
        inner = Path(folder) / "ray"  # Ray opens this one to all users, so its parent must not be
        inner.mkdir()
        link.symlink_to(inner)
        try:
            yield str(link)
        finally:
            link.unlink()


def _private_home(folder: Path) -> dict[str, str]:
    """Ray reads its token here, and probes cloud providers unless it finds this YAML file."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    (folder / ".ray").mkdir(mode=0o700)
    (folder / ".ray" / "auth_token").touch(mode=0o600)
    (folder / ".ray" / "auth_token").write_text(secrets.token_hex(32))
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
