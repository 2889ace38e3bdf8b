import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import chdir, contextmanager
from http.client import HTTPConnection

import psutil
import pytest

from raysynth.cli.main import main


@contextmanager
def serving(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen(
        [sys.executable, "-m", "raysynth", "ui", f"--port={port}"],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        # A shell ignores Ctrl-C for what it runs in the background, such as these tests.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def ask(path, method="GET", **headers):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request(method, path, headers=headers)
        return connection.getresponse()

    try:
        yield process, re.search(r"token=(\S+)", process.stderr.readline())[1], ask
    finally:
        if process.poll() is None:
            process.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_only_the_token_opens_the_pages_until_they_are_stopped(project, tmp_path, stop):
    folder, run = project
    paths = [
        f"/get-artifact?run_uuid={run}&path=report.html",
        f"/api/2.0/mlflow/runs/get?run_id={run}",
        "/model-versions/get-artifact?name=job&version=1&path=artifacts/model/model.json",
        "/health",
        "/",
    ]
    with serving(shutil.copytree(folder, tmp_path / "copy")) as (process, token, ask):
        login = ask(f"/?token={token}")
        cookie, *flags = login.getheader("set-cookie").split("; ")
        assert (login.status, login.getheader("location")) == (303, "/")
        assert {"HttpOnly", "SameSite=lax"} <= set(flags)
        assert ask(paths[0], Cookie=cookie).read() == b"confidential"
        for path in paths:
            assert ask(path, Cookie=cookie).status == 200
            assert ask(path).status == ask(path, "POST").status == 403
            assert ask(path, Cookie=cookie[:-1]).status == 403
            assert ask(path, Cookie=cookie, Origin="http://127.0.0.1:1").status == 403
        assert ask("/?token=").status == ask("/?token=%C3%A9").status == 403

        listeners = [one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"]
        assert (listeners, process.children()) == (["127.0.0.1"], [])
        process.send_signal(stop)
        assert (process.wait(30), process.stderr.read()) == (0, "")


@pytest.fixture
def refusal(capsys):
    def of(folder, *arguments):
        handler = signal.getsignal(signal.SIGTERM)
        with chdir(folder):
            assert main(["ui", *arguments]) == 2
        signal.signal(signal.SIGTERM, handler)
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return of


def test_a_bad_store_or_a_busy_port_gets_one_message(project, tmp_path, refusal):
    assert "no runs are tracked" in refusal(tmp_path)
    (tmp_path / "bad.db").write_text("not a database" * 100)
    assert "cannot be used" in refusal(tmp_path, "--tracking-uri=sqlite:///bad.db")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "--port" in refusal(project[0], f"--port={busy.getsockname()[1]}")
