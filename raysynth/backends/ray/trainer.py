"""A fit through Ray Train: one or more workers, with checkpoints."""

import logging
import secrets
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import ray.train
import safetensors.torch
import torch
import torch.distributed
from ray.train import Checkpoint, CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from safetensors import SafetensorError

from raysynth.backends.ray.controls import NoProcessGroupConfig, QueueReports
from raysynth.backends.ray.fitting import RESTARTS, FitTask, Report
from raysynth.backends.ray.resources import CapacityWatch, WorkerResources
from raysynth.backends.ray.storage import CheckpointStore
from raysynth.background import in_background
from raysynth.errors import LostWorkersError, UnusableModelError
from raysynth.generators.base import ProcessGroup, State
from raysynth.synthesizer import Synthesizer, load

STATE, MODEL = "state.safetensors", "model"


def build_trainer(
    fit: FitTask, needs: WorkerResources, storage: CheckpointStore, callback: ray.train.UserCallback
) -> DataParallelTrainer:
    """Each trainer has a folder of its own: a kill can leave Ray's index of one unreadable."""
    return DataParallelTrainer(
        partial(_worker_loop, fit, storage),
        backend_config=NoProcessGroupConfig(),
        scaling_config=ScalingConfig(
            num_workers=needs.workers,
            use_gpu=needs.gpus > 0,
            resources_per_worker={"CPU": needs.cpus} | ({"GPU": needs.gpus} if needs.gpus else {}),
        ),
        run_config=RunConfig(
            name=secrets.token_hex(8),
            storage_path=storage.path,
            storage_filesystem=storage.files,
            callbacks=[callback],  # type: ignore[list-item]  # Ray annotates Train V1
            checkpoint_config=CheckpointConfig(num_to_keep=2),  # the last state, and the model
            failure_config=FailureConfig(max_failures=RESTARTS),
        ),
    )


def fit_final(
    fit: FitTask, needs: WorkerResources, storage: CheckpointStore, follow: Callable[[Report], None]
) -> Synthesizer:
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    reports = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    # Off the main thread, where Ray Train would take over Ctrl-C and exit without a word.
    future = in_background(build_trainer(fit, needs, storage, QueueReports(reports)).fit)
    watch = CapacityWatch(needs)
    while not (future.done() and reports.empty()):
        watch.check()
        with suppress(Empty):
            follow(reports.get(timeout=0.2))
    if error := future.exception():
        # The type alone, as a worker's own message might quote an answer.
        first = next(iter(getattr(error, "worker_failures", {}).values()), error)
        kind = getattr(first, "strerror", None) or type(first).__name__
        raise LostWorkersError(f"the final fit's workers kept failing ({kind})") from first
    result = future.result()
    assert result.metrics and result.checkpoint
    if "failed" in result.metrics:
        raise UnusableModelError(f"the final fit failed: {result.metrics['failed']}")
    with result.checkpoint.as_directory() as folder:
        return load(Path(folder) / MODEL)


def _worker_loop(fit: FitTask, storage: CheckpointStore) -> None:
    if ray.get_gpu_ids():
        from ray.train.torch import get_device  # slow to import

        torch.cuda.set_device(get_device())
    state = _latest_state(storage)
    group = _join_group()
    fit.run(partial(_send, group.rank), group, state)
    if group.size > 1:
        torch.distributed.destroy_process_group()


def _latest_state(storage: CheckpointStore) -> State | None:
    """The newest checkpoint of this or an earlier trainer. One cut short is passed over."""
    states = []
    for content in storage.read_all(STATE):
        with suppress(SafetensorError):
            states.append(safetensors.torch.load(content))
    return max(states, key=lambda state: int(state["epochs_done"]), default=None)


def _send(rank: int, report: Report, state: State | None, model: Synthesizer | None) -> None:
    if rank:
        ray.train.report({})
        return
    with tempfile.TemporaryDirectory() as folder:
        if state is not None:
            safetensors.torch.save_file(state, Path(folder) / STATE)
        if model is not None:
            model.save(Path(folder) / MODEL)
        ray.train.report(report, Checkpoint.from_directory(folder))


def _join_group() -> ProcessGroup:
    """Set up torch.distributed, with its rendezvous on this node's address alone."""
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    if size == 1:
        return ProcessGroup()
    listener = socket.create_server((ray.util.get_node_ip_address(), 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener and listener.getsockname()[:2])
    descriptor = listener.detach() if listener else None
    store = torch.distributed.TCPStore(host, port, size, rank == 0, master_listen_fd=descriptor)
    backend = "nccl" if ray.get_gpu_ids() else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
    return ProcessGroup(rank, size, torch.distributed.all_reduce)
