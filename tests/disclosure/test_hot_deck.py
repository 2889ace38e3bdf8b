import numpy as np
import pandas as pd

import raysynth as rs


def test_a_rare_code_becomes_a_sibling_and_common_codes_keep_their_shares(rng):
    """Group 7 has two uncommon codes, and the rest of its people have codes of their own."""
    common = rng.choice([f"{group}1{last}" for group in "12345" for last in "1234"], 2_000)
    rare = [f"7{number}" for number in range(20, 100) for _ in range(2)]
    job = [*common, *rare, *["711", "712"] * 8, *["713"] * 200]
    frame = pd.DataFrame({"job": job, "sex": rng.choice(["f", "m"], len(job)), "w": 1.0})
    model = rs.Synthesizer("trees", seed=0).fit(rs.Survey(frame, "w", categorical="job"))
    real, drawn = (one.job.astype(str) for one in (frame, model.sample(10_000, seed=0)))
    assert not set(drawn) & set(rare)
    shares = [[(one.str[0] == "7").mean(), (one == "713").mean()] for one in (drawn, real)]
    np.testing.assert_allclose(*shares, atol=0.004)
