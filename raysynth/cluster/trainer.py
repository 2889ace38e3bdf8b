"""A fit through Ray Train: one or more workers, with checkpoints."""

import socket
import tempfile
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

import ray.train
import torch
import torch.distributed
from ray.train import Checkpoint, CheckpointConfig, FailureConfig, Result, RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue
from safetensors.torch import load_file, save_file

from raysynth.cluster.fitting import Fit, Report
from raysynth.cluster.resources import Crew
from raysynth.errors import RaysynthError
from raysynth.generators.base import Team
from raysynth.generators.training import State
from raysynth.synthesizer import Synthesizer, load

STATE, MODEL = "state.safetensors", "model"


class _OwnGroup(Backend):
    share_cuda_visible_devices = True


class _Config(TorchConfig):
    """Leaves the process group to `_join`: Ray's own would listen on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _OwnGroup


class _Forward(ray.train.UserCallback):
    def __init__(self, reports: Queue) -> None:
        self.reports = reports

    def after_report(self, run_context: Any, metrics: list[Report], checkpoint: Any) -> None:
        self.reports.put(metrics[0])


def build_trainer(
    fit: Fit, crew: Crew, storage: str, name: str, callback: ray.train.UserCallback
) -> TorchTrainer:
    return TorchTrainer(
        partial(_work, fit),
        torch_config=_Config(),
        scaling_config=ScalingConfig(
            num_workers=crew.workers,
            use_gpu=crew.gpus > 0,
            resources_per_worker={"CPU": crew.cpus} | ({"GPU": crew.gpus} if crew.gpus else {}),
        ),
        run_config=RunConfig(
            name=name,
            storage_path=storage,
            callbacks=[callback],  # type: ignore[list-item]  # Ray annotates Train V1
            checkpoint_config=CheckpointConfig(num_to_keep=1),
            failure_config=FailureConfig(max_failures=2),
        ),
    )


def fit_final(
    fit: Fit, crew: Crew, storage: str, on_report: Callable[[Report], None]
) -> Synthesizer:
    reports = Queue(actor_options={"num_cpus": 0})
    trainer = build_trainer(fit, crew, storage, "final", _Forward(reports))

    # Off the main thread, where Ray Train would take over Ctrl-C and exit without a word.
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(trainer.fit())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    while not (outcome.done() and reports.empty()):
        with suppress(Empty):
            on_report(reports.get(timeout=0.2))
    result = outcome.result()
    assert result.metrics and result.checkpoint
    if "failed" in result.metrics:
        raise RaysynthError(f"the final fit failed: {result.metrics['failed']}")
    with result.checkpoint.as_directory() as folder:
        return load(Path(folder) / MODEL)


def _work(fit: Fit) -> None:
    team, state = _join(), None
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            if not (Path(folder) / STATE).exists():
                return  # the fit had ended
            state = load_file(Path(folder) / STATE)
    fit.run(partial(_send, team.rank), team, state)
    if team.size > 1:
        torch.distributed.destroy_process_group()


def _send(rank: int, report: Report, state: State | None, model: Synthesizer | None) -> None:
    if rank:
        ray.train.report({})
        return
    with tempfile.TemporaryDirectory() as folder:
        if state is not None:
            save_file(state, Path(folder) / STATE)
        if model is not None:
            model.save(Path(folder) / MODEL)
        ray.train.report(report, Checkpoint.from_directory(folder))


def _join() -> Team:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    if size == 1:
        return Team()
    listener = socket.create_server((ray.util.get_node_ip_address(), 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener and listener.getsockname()[:2])
    descriptor = listener.detach() if listener else None
    store = torch.distributed.TCPStore(host, port, size, rank == 0, master_listen_fd=descriptor)
    backend = "nccl" if ray.get_gpu_ids() else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
    return Team(rank, size, torch.distributed.all_reduce)
