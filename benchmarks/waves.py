"""`retrain` over three waves of EPH, beside a cold run: `python -m benchmarks.waves FOLDER`.

The cold run is `retrain` of the same wave on the same split, under another name, so it searches.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from benchmarks.processes import RAYSYNTH, cost_of
from benchmarks.surveys import raw_file

JOB = """
seed = 0
[data]
path = "waves"
weight = "PONDERA"
household = ["CODUSU", "NRO_HOGAR"]
[retrain]
settle_seconds = 0
"""
SPOILED = [
    "retrain.cold=true",
    "learn_rules=false",
    "calibrate=false",
    "epochs=1",
    "leaf_rows=5000",
]
SHOWN = ["tvd_3", "auc", "impossible_share", "nearer_share"]


def call(title, *arguments, job="eph"):
    cost = cost_of(*RAYSYNTH, "retrain", f"{job}.toml", *arguments)
    lines = cost.said.splitlines()
    outcome = [line for line in lines if line.startswith(("eph_", "  ", "There is"))]
    print(f"{title}: {cost}", *outcome, sep="\n  ")
    for report in (line.split()[-1] for line in outcome if "Report:" in line):
        scores = json.loads(Path(report).with_name("scores.json").read_text())["scores"]
        print("   ", {name: round(scores[name], 4) for name in SHOWN}, flush=True)


def main(folder):
    (folder / "waves").mkdir(parents=True)
    os.chdir(folder)
    Path("eph.toml").write_text(JOB)
    shutil.copy(raw_file("eph_2019q1"), "waves")
    call("2019 Q1, without a search", "--trials=0")
    shutil.copy(raw_file("eph_2019q3"), "waves")
    call("2019 Q3")
    call("a repeat")

    shutil.copytree("eph-waves", "spoiled-waves")
    shutil.copy(raw_file("eph_2020q2"), "waves")
    call("2020 Q2, spoiled", "--out=spoiled-waves", *map("--set={}".format, SPOILED))
    call("2020 Q2")

    Path("cold-waves").mkdir()
    shutil.copy("eph-waves/split.key", "cold-waves")
    Path("cold.toml").write_text(JOB)
    call("2020 Q2, cold", "--afresh", job="cold")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
