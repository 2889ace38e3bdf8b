import subprocess
import sys

import pytest

from raysynth.atomic import check_free, restore_interrupted, staged
from raysynth.errors import InputError

# Replaces a folder, and is stopped just before its n-th rename.
WRITER = """
import os, signal, sys
from pathlib import Path
from raysynth.atomic import staged

signal.signal(signal.SIGINT, signal.default_int_handler)
renames = []

def stop(event, details):
    if event == "os.rename":
        renames.append(details)
        if len(renames) == int(sys.argv[2]):
            exec(sys.argv[3])

sys.addaudithook(stop)
with staged(Path(sys.argv[1]), overwrite=True) as draft:
    draft.mkdir()
    (draft / "file").write_text("new")
"""
KILL = "signal.raise_signal(signal.SIGKILL)"


def stopped_writer(path, rename, how):
    path.mkdir()
    (path / "file").write_text("old")
    command = [sys.executable, "-c", WRITER, path, str(rename), how]
    assert subprocess.run(command, capture_output=True).returncode


@pytest.mark.parametrize("how", ["raise OSError", "signal.raise_signal(signal.SIGINT)", KILL])
@pytest.mark.parametrize(("rename", "kept"), [(1, "old"), (2, "old"), (3, "new")])
def test_a_folder_survives_a_stop_at_any_rename(tmp_path, how, rename, kept):
    path = tmp_path / "model"
    stopped_writer(path, rename, how)
    if how == KILL:
        restore_interrupted(path)
    assert (path / "file").read_text() == kept

    with staged(path, overwrite=True) as draft:
        draft.mkdir()
        (draft / "file").write_text("next")
    assert (path / "file").read_text() == "next"
    assert not list(tmp_path.glob(".raysynth-old-*"))


def test_a_folder_that_a_kill_left_aside_is_not_replaced_unasked(tmp_path):
    stopped_writer(tmp_path / "model", 2, KILL)
    with pytest.raises(InputError, match="already exists"):
        check_free(tmp_path / "model")
    assert (tmp_path / "model" / "file").read_text() == "old"
