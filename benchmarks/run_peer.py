"""Fit one peer and draw rows: `python -m benchmarks.run_peer PEER SURVEY ROWS SEED OUT`.

Peers run in their own environment. None takes sampling weights, so each models the weight as a
column and is scored under its synthetic weights.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.surveys import bench_folder, columns, read_bench


def tabular_argn(frame, numeric, rows, seed):
    from mostlyai.engine import TabularARGN

    # The automatic choice for numbers loses the spike at zero; digits keep it.
    digits = {name: "TABULAR_NUMERIC_DIGIT" for name in numeric if frame[name].nunique() > 100}
    with tempfile.TemporaryDirectory() as workspace:
        model = TabularARGN(
            enable_flexible_generation=False,
            tgt_encoding_types={
                name: digits.get(
                    name, "TABULAR_NUMERIC_AUTO" if name in numeric else "TABULAR_CATEGORICAL"
                )
                for name in frame
            },
            workspace_dir=workspace,
            random_state=seed,
        )
        model.fit(frame)
        return model.sample(rows, rare_category_replacement_method="SAMPLE")


def sdv(synthesizer, frame, numeric, rows):
    from sdv import single_table
    from sdv.metadata import Metadata

    kinds = {name: {"sdtype": "numerical" if name in numeric else "categorical"} for name in frame}
    metadata = Metadata.load_from_dict({"tables": {"survey": {"columns": kinds}}})
    model = getattr(single_table, f"{synthesizer}Synthesizer")(metadata)
    model.fit({"survey": frame})
    return model.sample(rows)["survey"]


def raysynth(survey, rows, seed, out):
    import raysynth as rs
    from raysynth.io.files import write_table

    model, real = rs.Synthesizer(seed=seed), read_bench(survey)
    start = time.process_time()
    drawn = model.fit(real).sample(rows, seed)
    print(f"{time.process_time() - start:.1f} CPU s")
    write_table([drawn], Path(out), model.model.schema)


def main(peer, survey, rows, seed, out):
    if peer == "raysynth":
        return raysynth(survey, int(rows), int(seed), out)
    declared = columns(survey)
    numeric = [*declared["numeric"], declared["weight"]]
    frame = pd.read_csv(
        bench_folder(survey) / "train.csv.gz",
        usecols=[*numeric, *declared["categorical"]],
        dtype=dict.fromkeys(declared["categorical"], object),
        keep_default_na=False,
        na_values=[""],
    )
    if peer == "TabularARGN":
        synthetic = tabular_argn(frame, numeric, int(rows), int(seed))
    else:
        synthetic = sdv(peer, frame, numeric, int(rows))
    synthetic.to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
