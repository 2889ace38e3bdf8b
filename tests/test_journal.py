import json

from hypothesis import given
from hypothesis import strategies as st

from raysynth.journal import Journal


@given(st.lists(st.text(max_size=20), min_size=1, max_size=4), st.data())
def test_a_record_that_was_cut_short_loses_no_other(tmp_path_factory, texts, data):
    path = tmp_path_factory.mktemp("journal") / "journal"
    journal = Journal(path)
    for text in texts:
        journal.add("note", text=text)
    cut = data.draw(st.integers(1, len(json.dumps(journal.records[-1]))))
    path.write_bytes(path.read_bytes().rstrip()[:-cut])
    Journal(path).add("note", text="later")
    assert [one["text"] for one in Journal(path).find("note")] == [*texts[:-1], "later"]
