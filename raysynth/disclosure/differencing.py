"""Secondary suppression by query auditing: no difference of shown sums may expose a household.

If a report shows the mean income of all people and that of every region but a tiny one, the tiny
one's follows by subtraction. A sum is a 0/1 vector over the rows, and whatever lies in the span of
the shown vectors can be worked out. The span is kept in reduced row echelon form, where a set of
rows that can be isolated appears as a basis vector. A sum is refused if any basis vector would then
break the policy.
"""

from collections.abc import Sequence

import numpy as np

from raysynth.disclosure.policy import Policy

ZERO = 1e-9


def audit(
    sums: Sequence[np.ndarray], households: np.ndarray, contributions: np.ndarray, policy: Policy
) -> list[bool]:
    """Which sums may be shown. Each is an array of row numbers, and earlier ones have priority."""
    atom_of = _atoms(sums, len(households))
    count = atom_of.max() + 1
    safe_atoms = policy.safe_cells(atom_of, households, contributions, count)
    # Pivots go to safe atoms first, so that the last basis vectors hold unsafe atoms alone.
    preference = np.lexsort([-np.bincount(atom_of), ~safe_atoms])
    atom_of, safe_atoms = np.argsort(preference)[atom_of], safe_atoms[preference]

    def is_safe(vector: np.ndarray) -> bool:
        atoms = np.abs(vector) > ZERO
        if safe_atoms[atoms].all():
            return True
        return policy.is_safe(households[atoms[atom_of]], contributions[atoms[atom_of]])

    basis, allowed = np.zeros((min(len(sums), count), count)), []
    pivots: list[int] = []
    for rows in sums:
        vector = np.zeros(count)
        vector[atom_of[rows]] = 1
        allowed.append(is_safe(vector))
        used = np.flatnonzero(vector[pivots])
        vector -= basis[used].sum(axis=0)
        if allowed[-1] and np.abs(vector).max() > ZERO:
            pivot = int(np.argmax(np.abs(vector) > ZERO))
            vector /= vector[pivot]
            touched = np.flatnonzero(basis[:, pivot])
            reduced = basis[touched] - np.outer(basis[touched, pivot], vector)
            allowed[-1] = all(map(is_safe, (vector, *reduced)))
            if allowed[-1]:
                basis[touched], basis[len(pivots)] = reduced, vector
                pivots.append(pivot)
    return allowed


def _atoms(sums: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Numbers the groups of rows that belong to exactly the same sums."""
    atom_of, count = np.zeros(rows, dtype=np.int64), 1
    for members in sums:
        split, new = np.unique(atom_of[members], return_inverse=True)
        atom_of[members], count = count + new, count + len(split)
    return np.unique(atom_of, return_inverse=True)[1]
