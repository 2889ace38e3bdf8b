"""Jobs run as a user runs them: the command in a process of its own, with real Ray and MLflow."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def watch(process, temporary, traces, seen):
    """Note the job's listeners and workers, and search its working files while they exist."""
    for child in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            seen.processes.add(child)
            seen.listeners |= {c.laddr.ip for c in child.net_connections() if c.status == "LISTEN"}
    for folder in temporary:
        with suppress(OSError):
            seen.modes.add(folder.stat().st_mode & 0o777)
            for path in folder.rglob("*"):
                with suppress(OSError):
                    if path.is_file() and seen.files.get(path) != (size := path.stat().st_size):
                        seen.files[path], content = size, path.read_bytes()
                        seen.leaks |= {path for trace in traces if trace in content}


@pytest.fixture(scope="session")
def command(planted):
    def run(folder, *arguments, interrupt_at=None):
        seen = SimpleNamespace(
            processes=set(), titles=set(), listeners=set(), modes=set(), files={}, leaks=set()
        )
        (folder / "home").mkdir(exist_ok=True)
        with (
            socket.create_server(("127.0.0.1", 0)) as proxy,
            tempfile.TemporaryDirectory() as temporary,
            (folder / "said.txt").open("w") as said,
        ):
            # Whatever would go to an outside address comes to this socket.
            address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
            switches = r"(?i).*_proxy|MLFLOW_.*|RAY_.*|DO_NOT_TRACK|CI|PYTEST_.*"
            kept = {k: v for k, v in os.environ.items() if not re.fullmatch(switches, k)}
            environment = kept | {"http_proxy": address, "https_proxy": address}
            environment |= {
                "no_proxy": "127.0.0.1,localhost",
                "HOME": str(folder / "home"),
                "TMPDIR": temporary,
            }
            process = psutil.Popen(
                [sys.executable, "-m", "raysynth", *arguments],
                cwd=folder,
                env=environment,
                stdout=said,
                stderr=subprocess.STDOUT,
            )
            deadline = time.monotonic() + 600
            while process.poll() is None and time.monotonic() < deadline:
                working = [*Path(temporary).glob("r*"), *folder.glob("*/.raysynth-*")]
                with suppress(psutil.NoSuchProcess):
                    watch(process, working, planted.traces, seen)
                if interrupt_at and any(title.startswith(interrupt_at) for title in seen.titles):
                    process.send_signal(signal.SIGINT)
                    interrupt_at = None
                for _ in range(20):
                    time.sleep(0.1)
                    for child in seen.processes:
                        with suppress(psutil.Error):
                            seen.titles.update(child.cmdline()[:1])
            seen.status = process.poll()
            seen.survivors = psutil.wait_procs(seen.processes, 10)[1]
            for survivor in seen.survivors:
                survivor.kill()
            seen.left = [path.name for path in Path(temporary).iterdir()]
            proxy.setblocking(False)
            seen.requests = []
            with suppress(BlockingIOError):
                seen.requests.append(proxy.accept()[0].recv(200))
        seen.said = (folder / "said.txt").read_text()
        return seen

    return run


@pytest.fixture(scope="session")
def tracked():
    def runs(folder):
        import mlflow

        mlflow.set_tracking_uri(f"sqlite:///{folder}/raysynth-tracking/mlflow.db")
        return mlflow.search_runs(search_all_experiments=True).set_index("tags.mlflow.runName")

    return runs
