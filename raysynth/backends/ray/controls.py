"""Objects that are sent to Ray Train's controller. Importing torch here would delay it."""

from typing import Any

from ray.train import UserCallback
from ray.train.backend import Backend, BackendConfig
from ray.util.queue import Queue


class _NoProcessGroup(Backend):
    share_cuda_visible_devices = True


class NoProcessGroupConfig(BackendConfig):
    """Leaves torch's process group to the workers: Ray's own would listen on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoProcessGroup


class QueueReports(UserCallback):
    def __init__(self, reports: Queue) -> None:
        self.reports = reports

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any
    ) -> None:
        self.reports.put(metrics[0])
