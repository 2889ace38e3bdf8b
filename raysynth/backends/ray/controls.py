"""What Ray Train's controller is sent. It starts seconds sooner for not needing torch."""

from typing import Any

from ray.train import UserCallback
from ray.train.backend import Backend, BackendConfig
from ray.util.queue import Queue


class _OwnGroup(Backend):
    share_cuda_visible_devices = True


class OwnGroupConfig(BackendConfig):
    """Leaves torch's process group to the workers: Ray's own would listen on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _OwnGroup


class Forward(UserCallback):
    def __init__(self, reports: Queue) -> None:
        self.reports = reports

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any
    ) -> None:
        self.reports.put(metrics[0])
