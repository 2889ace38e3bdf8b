"""Text that a spreadsheet would run as a formula, guarded by an apostrophe."""

import pyarrow as pa
import pyarrow.compute as pc

from raysynth.io.cells import PLAIN_NUMBER, matches

FORMULA = r"'*[=+\-@](?s:.)"  # also one that has apostrophes of its own, so that it keeps them


def guard(texts: pa.Array) -> pa.Array:
    risky = matches(texts, f"^{FORMULA}") & ~matches(texts, PLAIN_NUMBER)
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def unguard(texts: pa.Array) -> pa.Array:
    """Also takes off the ="..." with which exports keep a code's leading zeros."""
    texts = pc.replace_substring_regex(texts, r'^="([^"]*)"$', r"\1")
    return pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")
