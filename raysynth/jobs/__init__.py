"""A job from start to end: split, search, final fit, release, evaluate."""
