import numpy as np
import pandas as pd

import raysynth as rs


def test_a_rare_code_becomes_a_sibling(rng):
    """Group 7 has three codes, and the rest of its people have codes of their own."""
    common = rng.choice([f"{group}1{last}" for group in "12345" for last in "1234"], 2_000)
    rare = [f"7{number}" for number in range(20, 100) for _ in range(2)]
    job = [*common, *rare, *["711", "712"] * 8, *["713"] * 200]
    frame = pd.DataFrame({"job": job, "sex": rng.choice(["f", "m"], len(job)), "w": 1.0})
    model = rs.Synthesizer("trees", seed=0).fit(rs.Survey(frame, "w", categorical="job"))
    real, drawn = (one.job.astype(str) for one in (frame, model.sample(10_000, seed=0)))
    assert not set(drawn) & set(rare)
    shares = (one.str[0].value_counts(normalize=True).sort_index() for one in (drawn, real))
    np.testing.assert_allclose(*shares, atol=0.004)


def test_rare_answers_do_not_swell_the_smallest_group(rng):
    language = [*rng.choice(["en", "es"], 2_000), *["cy"] * 10, *(f"x{n}x" for n in range(100))]
    frame = pd.DataFrame({"language": language, "sex": rng.choice(["f", "m"], 2_110), "w": 1.0})
    model = rs.Synthesizer("trees", seed=0).fit(rs.Survey(frame, "w", categorical="language"))
    assert 7 <= (model.sample(seed=0).language == "cy").sum() <= 14
