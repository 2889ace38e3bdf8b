import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pandas as pd
import pytest

import raysynth as rs
from raysynth.cli.main import main

STORED = Path(__file__).parents[1] / "stored"
FORMATS = {1: STORED / "1/model", 2: STORED / "2/job-waves/survey-870bba57/model"}
OTHER = STORED / "1/run/model"
REMOVED = object()


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    rs.load(FORMATS[2]).save(folder / "new")
    rs.load(FORMATS[1]).save(folder / "other")
    return {**FORMATS, "new": folder / "new", "other": folder / "other"}


@pytest.fixture
def model(originals, tmp_path, request):
    return shutil.copytree(originals[getattr(request, "param", "new")], tmp_path / "model")


def edit(model, *keys, to):
    stored = json.loads((model / "model.json").read_text())
    holder = reduce(getitem, keys[:-1], stored)
    if to is REMOVED:
        del holder[keys[-1]]
    else:
        holder[keys[-1]] = to
    (model / "model.json").write_text(json.dumps(stored))


def assert_damaged(model):
    with pytest.raises(rs.InputError, match="is damaged"):
        rs.load(model)


@pytest.mark.parametrize("model", [1, 2, "new"], indirect=True)
@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
@pytest.mark.parametrize("spoil", ["cut", "empty", "missing", "foreign", "list"])
def test_a_spoiled_file_is_named(model, name, spoil):
    content = (model / name).read_bytes()
    (model / name).unlink()
    spoiled = {"cut": content[:-200], "empty": b"", "foreign": (OTHER / name).read_bytes()}
    if spoil != "missing":
        (model / name).write_bytes(spoiled.get(spoil, b"[3]"))
    assert_damaged(model)


@pytest.mark.parametrize("verb", [["sample", "--out", "rows.csv"], ["rules"]])
def test_a_zeroed_block_gives_exit_status_2(model, verb, capsys, monkeypatch):
    monkeypatch.chdir(model.parent)
    with (model / "model.safetensors").open("r+b") as file:
        file.seek(-8_192, 2)
        file.write(bytes(4_096))
    assert main([*verb, str(model)]) == 2
    assert "is damaged" in capsys.readouterr().err
    assert not Path("rows.csv").exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"population": 1e6},
        {"checksum": REMOVED},
        {"format": 2},
        {"format": 2, "checksum": REMOVED},
        {"format": REMOVED},
    ],
)
def test_no_edit_gets_past_the_checksum(model, changes):
    for key, value in changes.items():
        edit(model, key, to=value)
    assert_damaged(model)


def test_the_tensors_of_another_model_are_refused(model, originals):
    shutil.copy(originals["other"] / "model.safetensors", model)
    assert_damaged(model)


def test_a_newer_format_asks_for_an_upgrade(model):
    edit(model, "format", to=99)
    with pytest.raises(rs.InputError, match=r"newer.*upgrade"):
        rs.load(model)


def test_reformatted_json_is_no_damage(model):
    rows = rs.load(model).sample(20, seed=0)
    text = json.dumps(json.loads((model / "model.json").read_text()), indent=2, ensure_ascii=False)
    (model / "model.json").write_text(text + "\n", "utf-8-sig", newline="\r\n")
    pd.testing.assert_frame_equal(rs.load(model).sample(20, seed=0), rows)


@pytest.mark.parametrize("model", [1, 2], indirect=True)
@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["population"], -5.0),
        (["population"], float("inf")),
        (["rows"], "many"),
        (["rows"], 0),
        (["name"], "wgan-gp"),
        (["class_shares"], [0.5, 0.5]),
        (["variables"], ["region"]),
        (["settings"], []),
        (["schema", "columns", "weight"], REMOVED),
        (["formulas", "income", 0], {"unknown": 1.0}),
        (["encoders", -1], REMOVED),
        (["encoders", -1, "shares", 0], -0.01),
        (["encoders", -1, "shares", 0], float("nan")),
        (["encoders", -1, "decimals"], "2"),
        (["encoders", -1, "bins", 1, 0, 0, 0], 1e9),
        (["encoders", 0, "bins", 0, 0, 0], [-1.0, -1.0, 1.0, 0.5]),
    ],
)
def test_impossible_values_are_found_without_a_checksum(model, keys, value):
    edit(model, *keys, to=value)
    assert_damaged(model)


def test_a_model_that_a_killed_save_left_aside_opens(model):
    aside = model.with_name(".raysynth-old-model")
    model.rename(aside)
    assert main(["rules", str(model)]) == 0
    model.rename(aside)
    assert len(rs.load(model).sample(5, seed=0)) == 5
