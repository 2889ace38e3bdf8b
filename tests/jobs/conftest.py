"""Jobs run as a user runs them: the command in a process of its own, with real Ray and MLflow."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from shutil import copyfile
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from raysynth.backends.mlflow.store import SWITCHES
from raysynth.journal import Journal

os.environ.update(SWITCHES)

# For jobs whose scores no test reads: one metric actor, and none of the slowest metrics.
SLOW_METRICS = ["classifier", "robustness", "svdd", "estimates", "prediction", "attacks"]
FEW_SCORES = ("--set=cluster.metric_actors=1", f"--set=evaluation.skip={SLOW_METRICS}")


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


def outlasting(processes):
    """Those that do not end by themselves. After a kill, Ray's agents take a while to notice."""

    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 90
    while (left := [*filter(running, processes)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    return left


@pytest.fixture(scope="session")
def command(planted):
    def run(folder, *arguments, plot=None, prefix=()):
        """`plot` takes the process, and yields conditions: it goes on as each comes true."""
        seen = SimpleNamespace(
            processes=set(), titles=set(), listeners=set(), modes=set(), files={}, leaks=set()
        )
        temporary = folder / "temporary"
        for made in (folder / "home", temporary):
            made.mkdir(exist_ok=True)
        with (
            socket.create_server(("127.0.0.1", 0)) as proxy,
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
                "TMPDIR": str(temporary),
            }
            process = psutil.Popen(
                [*prefix, sys.executable, "-m", "raysynth", *arguments],
                cwd=folder,
                env=environment,
                stdout=said,
                stderr=subprocess.STDOUT,
                # A shell ignores Ctrl-C for what it runs in the background, such as these tests.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            deadline, steps = time.monotonic() + 600, plot(process) if plot else iter(())
            awaited = next(steps, None)
            while process.poll() is None and time.monotonic() < deadline:
                working = [*temporary.glob("r*"), *folder.glob("*/.raysynth*")]
                with suppress(psutil.NoSuchProcess):
                    watch(process, working, planted.traces, seen)
                for _ in range(15):
                    time.sleep(0.2)
                    if awaited and awaited():
                        seen.processes.update(process.children(recursive=True))
                        awaited = next(steps, None)
                    for child in seen.processes:
                        with suppress(psutil.Error):
                            seen.titles.update(child.cmdline()[:1])
            seen.status, seen.plot_ended = process.poll(), awaited is None
            seen.survivors = outlasting(seen.processes)
            for survivor in seen.survivors:
                survivor.kill()
            seen.left = [path.name for path in temporary.iterdir()]
            proxy.setblocking(False)
            seen.requests = []
            with suppress(BlockingIOError):
                seen.requests.append(proxy.accept()[0].recv(200))
        seen.said = (folder / "said.txt").read_text()
        return seen

    return run


@pytest.fixture(scope="session")
def tracked():
    def runs(store):
        """Of a server's address, or of the folder in which a job ran."""
        import mlflow

        local = f"sqlite:///{store}/raysynth-tracking/mlflow.db"
        mlflow.set_tracking_uri(local if isinstance(store, Path) else store)
        return mlflow.search_runs(search_all_experiments=True).set_index("tags.mlflow.runName")

    return runs


@pytest.fixture(scope="session")
def journal(tmp_path_factory):
    """Finds records in a copy of an unfinished job's journal."""
    copy = tmp_path_factory.mktemp("journal") / "copy"

    def find(out, kind, **fields):
        with suppress(FileNotFoundError):
            return Journal(copyfile(out / ".raysynth/journal.jsonl", copy)).find(kind, **fields)
        return []

    return find


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


class Server:
    """A real MLflow server, which can be killed and started again."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.uri = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        options = f"--host=127.0.0.1 --port={self.port} --workers=1 --artifacts-destination=files"
        self.process = psutil.Popen(
            [sys.executable, "-m", "mlflow", "server", *options.split()],
            cwd=self.folder,
            env=os.environ | {"MLFLOW_BACKEND_STORE_URI": "sqlite:///server.db"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def answers(self):
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{self.uri}/health", None, 5):
            return True
        return False

    def wait(self):
        while not self.answers():
            assert self.process.poll() is None
            time.sleep(0.3)

    def stop(self):
        kill_tree(self.process)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("server"))
    yield running
    running.stop()
