"""How long torch's threads spin for each other. OpenMP reads this once, when it is loaded.

With its default, one other busy program on the machine makes a fit ten times slower.
"""

import os

BRIEFLY = {"GOMP_SPINCOUNT": "2000"}


def spin_briefly() -> None:
    for name, value in BRIEFLY.items():
        os.environ.setdefault(name, value)
