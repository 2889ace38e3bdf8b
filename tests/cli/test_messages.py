import traceback

import pytest
from ray.exceptions import RayTaskError

import raysynth as rs
from raysynth.cli.main import VERBS, main
from raysynth.errors import safe_traceback
from raysynth.messages import ProgressBar, log

ANSWER = "lighthouse-keeper"


@pytest.fixture
def failing_verb(monkeypatch):
    """`raysynth fail`: a library stops on an answer, and so does the code that handles that."""

    def run(arguments):
        try:
            read_number(ANSWER)
        except rs.InputError:
            raise KeyError(ANSWER) from None

    monkeypatch.setitem(VERBS, "fail", (lambda parser: parser.set_defaults(run=run), ""))


def read_number(answer):
    try:
        return float(answer)
    except ValueError as error:
        raise rs.InputError("row 7 holds no number") from error


def test_an_unexpected_error_gives_one_line(failing_verb, capsys):
    assert main(["fail"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line == "raysynth: unexpected KeyError; `raysynth --debug VERB ...` shows where"


def test_debug_shows_every_cause_but_only_our_own_messages(failing_verb, capsys):
    assert main(["--debug", "fail"]) == 1
    said = capsys.readouterr().err
    assert ANSWER not in said
    assert "return float(answer)" in said
    assert [line for line in said.splitlines() if "Error:" in line] == [
        "ValueError: (message withheld)",
        "InputError: row 7 holds no number",
        "KeyError: (message withheld)",
    ]


def test_debug_keeps_the_message_and_status_of_bad_input(tmp_path, capsys):
    (job := tmp_path / "job.toml").write_text("data =")
    assert main(["--debug", "run", str(job), "--out=out"]) == 2
    *frames, last = capsys.readouterr().err.splitlines()
    assert "TOMLDecodeError: (message withheld)" in frames
    assert last.startswith(f"raysynth: {job} is not a TOML file")


def test_our_error_from_a_worker_does_not_bring_its_causes_messages():
    with pytest.raises(rs.InputError) as caught:
        read_number(ANSWER)
    remote = "".join(traceback.format_exception(caught.value))
    passed_on = RayTaskError("task", remote, caught.value, "worker", 1, "127.0.0.1")
    error = passed_on.as_instanceof_cause()
    assert isinstance(error, rs.InputError)
    assert ANSWER in str(error)
    assert ANSWER not in safe_traceback(error)


def test_the_library_is_silent_outside_the_command(capsys, caplog):
    assert main([]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    log.info("a note")
    with ProgressBar("Fit") as bar:
        bar.show(0.5)
    assert (capsys.readouterr().err, caplog.messages, log.handlers) == ("", [], [])
