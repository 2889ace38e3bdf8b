"""Time of one WGAN-GP generator step (with its five critic steps), plain against fast.

python -m benchmarks.step [--survey eph] [--device cuda]
"""

import argparse
import statistics
import time

import numpy as np
import torch

from benchmarks.plain_wgan_gp import PlainWganGp
from benchmarks.surveys import NAMES, read_bench, shared_folder, simulated_survey
from raysynth.generators.base import ProcessGroup
from raysynth.generators.nn.hardware import Hardware
from raysynth.generators.wgan_gp import WganGp, WganGpSettings, WganGpTrainer
from raysynth.preprocess.pipeline import EncodingSettings, preprocess

# Table 1's fixed settings, with every term of the loss switched on.
PAPER = {"noise_size": 15, "numbers": "linear", "straight_through": False}
PAPER |= {"critic_steps": 5, "generator_lasso": 1e-7, "critic_lasso": 1e-7}


def seconds_per_call(step, device, calls=5):
    start = time.perf_counter()
    for _ in range(calls):
        step()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = "eph" if shared_folder() else "simulated"
    parser.add_argument("--survey", choices=[*NAMES, "simulated"], default=default)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rng = np.random.default_rng(0)
    survey = simulated_survey() if options.survey == "simulated" else read_bench(options.survey)
    table = preprocess(survey, EncodingSettings(learn_rules=False), False, rng).table

    def fast(precision):
        settings = WganGpSettings(
            precision=precision, device=options.device, batch_size=options.batch_size, **PAPER
        )
        return WganGpTrainer(WganGp(settings, table.graph.encoders), table, ProcessGroup(), rng)

    single = fast("float32")
    rows = single.heads.expand(single.hot, single.numbers)
    sizes = sorted(single.heads.softmaxes.sizes.tolist())
    plain = PlainWganGp(single.settings, sizes, rows, single.tensor(survey.weights))
    steps = {"plain float32": plain.step, "fast float32": lambda: single.step(rng)}
    if Hardware.pick(options.device, "auto").dtype == torch.bfloat16:
        half = fast("bfloat16")
        steps["fast bfloat16"] = lambda: half.step(rng)

    # Rounds alternate, so that a change in the machine's load touches all alike.
    rounds = [[seconds_per_call(f, options.device) for f in steps.values()] for _ in range(12)]
    medians = [statistics.median(times) for times in zip(*rounds[2:], strict=True)]
    print(f"{options.survey}: {rows.shape[1]} inputs, batch {options.batch_size}, width 256")
    for name, median in zip(steps, medians, strict=True):
        print(f"{name:15}{median * 1000:8.1f} ms {medians[0] / median:6.2f} x")


if __name__ == "__main__":
    main()
