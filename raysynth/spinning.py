"""How long torch's threads spin for each other. OpenMP reads this once, when it is loaded.

With its default, one other busy program on the machine makes a fit ten times slower.
"""

import os


def spin_briefly() -> dict[str, str]:
    """Unless the user chose otherwise. Returns the setting, for other processes."""
    return {"GOMP_SPINCOUNT": os.environ.setdefault("GOMP_SPINCOUNT", "2000")}
