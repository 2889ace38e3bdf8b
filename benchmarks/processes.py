"""A command's wall time, and the peak memory of all its processes together."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil

RAYSYNTH = (sys.executable, "-m", "raysynth")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    said: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def family_of(process):
    return [process, *process.children(recursive=True)]


def memory_of(process):
    """Proportional set size, so that shared pages count once."""
    return sum(one.memory_full_info().pss for one in family_of(process))


def move(process, cores):
    for member in family_of(process):
        with suppress(psutil.Error, ProcessLookupError):
            for thread in member.threads():
                os.sched_setaffinity(thread.id, cores)


def cost_of(*command, cores=lambda: os.sched_getaffinity(0), statuses=(0,)):
    """Memory is sampled every few seconds. `cores` says where the command is to run just now."""
    placed = cores()
    pin = partial(os.sched_setaffinity, 0, placed)
    with tempfile.TemporaryFile("w+") as said:
        start, peak = time.monotonic(), 0
        process = psutil.Popen(list(map(str, command)), stdout=said, stderr=said, preexec_fn=pin)
        looked = start
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            time.sleep(0.01)
            if placed != (placed := cores()):
                move(process, placed)
            if time.monotonic() > looked + min(15, 2 + (looked - start) / 10):
                looked = time.monotonic()
                with suppress(psutil.Error):
                    peak = max(peak, memory_of(process))
        seconds, process.returncode = time.monotonic() - start, os.waitstatus_to_exitcode(ended[1])
        said.seek(0)
        text = said.read()
    if process.returncode not in statuses:
        raise SystemExit(f"{command} exited with {process.returncode}:\n{text}")
    return Cost(seconds, max(peak, 1024 * ended[2].ru_maxrss) / 2**30, text)
