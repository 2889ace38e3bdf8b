import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest

import raysynth as rs
from raysynth.backends.mlflow.store import open_registry
from raysynth.cli.main import main


def assert_private(folder):
    assert [path.name for path in folder.iterdir()] == ["raysynth-tracking"]
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in folder.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def assert_whole(folder, run, version, into):
    with chdir(folder), open_registry(None, "job", create=False) as registry:
        assert rs.load(registry.download(version, into)).name == "auto"
        client = registry.connection.client
        assert Path(client.download_artifacts(run, "report.html")).read_text() == "confidential"


def test_a_store_is_private_and_where_the_user_is(project, tmp_path):
    folder, run = project
    assert list(folder.parent.iterdir()) == [folder]
    assert_private(folder)
    assert_whole(folder, run, 1, tmp_path)


def test_a_named_store_is_found_in_a_folder_with_signs_of_a_url(project, capsys):
    uri = f"sqlite:///{project[0]}/raysynth-tracking/mlflow.db"
    assert main(["champion", "job", "--tracking-uri", uri]) == 0
    assert capsys.readouterr().out.endswith("champion\n")
    assert list(project[0].parent.iterdir()) == [project[0]]


def test_a_copied_and_then_moved_store_keeps_to_itself(project, track, tmp_path):
    original, first = project
    before = sorted(original.rglob("*"))
    copy = shutil.copytree(original, tmp_path / "copy")
    subprocess.run(["chmod", "-R", "go+rX", copy], check=True)
    second = track(copy)
    assert sorted(original.rglob("*")) == before

    moved = copy.rename(tmp_path / "moved %41")
    third = track(moved)
    assert list(tmp_path.iterdir()) == [moved]
    assert_private(moved)
    for version, run in enumerate((first, second, third), 1):
        assert_whole(moved, run, version, tmp_path / str(version))


def test_an_experiment_with_a_folder_of_its_own_is_not_moved(project, tmp_path):
    chosen = tmp_path / "disk" / "artifacts"
    chosen.mkdir(parents=True)
    with chdir(shutil.copytree(project[0], tmp_path / "copy")):
        with open_registry(None, "job") as registry:
            registry.connection.client.create_experiment("own", chosen.as_uri())
        with open_registry(None, "own") as registry:
            experiment = registry.connection.client.get_experiment_by_name("own")
    assert experiment.artifact_location == chosen.as_uri()


@pytest.mark.parametrize("lost", ["model.safetensors", ""])
def test_a_champion_that_lost_files_is_damaged(project, tmp_path, lost):
    copy = shutil.copytree(project[0], tmp_path / "copy")
    (stored,) = copy.rglob("artifacts/model")
    (stored / lost).rename(tmp_path / "lost")
    with (
        chdir(copy),
        open_registry(None, "job") as registry,
        pytest.raises(rs.InputError, match="is damaged"),
    ):
        rs.load(registry.download(1, tmp_path / "champion"))
