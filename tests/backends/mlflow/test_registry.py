import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import chdir
from pathlib import Path

import raysynth as rs
from raysynth.backends.mlflow.store import open_registry

SERVER = """
import importlib.util, sys
import mlflow, pandas
assert not importlib.util.find_spec("raysynth") and not importlib.util.find_spec("ray")
model = mlflow.pyfunc.load_model(sys.argv[1])
print(model.predict(pandas.DataFrame({"rows": [40], "seed": [3]})).to_csv(), end="")
"""


def test_a_registered_model_predicts_without_raysynth_or_ray(project, model, tmp_path):
    (stored,) = project[0].rglob("MLmodel")
    served = shutil.copytree(stored.parent, tmp_path / "served")
    names = {line.split("==")[0] for line in (served / "requirements.txt").read_text().split()}
    assert {"torch", "safetensors", "mlflow"} <= names
    assert not names & {"raysynth", "ray", "pytest"}

    (libraries := tmp_path / "libraries").mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith("ray"):
            (libraries / path.name).symlink_to(path)
    printed = subprocess.check_output(
        [sys.executable, "-S", "-c", SERVER, served],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(libraries)},
        text=True,
    )
    assert printed == rs.load(model).sample(40, seed=3).to_csv()


def test_the_carried_code_never_shadows_the_installed_package(project, track, tmp_path):
    before = list(sys.path)
    track(copy := shutil.copytree(project[0], tmp_path / "copy"))
    with chdir(copy), open_registry(None, "job") as registry:
        registry.download(2, tmp_path / "champion")
    assert sys.path == before
    fetched = {path.name for path in (tmp_path / "champion").rglob("*") if path.is_file()}
    assert fetched == {"model.json", "model.safetensors"}
