"""What each column is for, from what the user declared and what its cells show.

Start at `kinds.infer_schema`. The thresholds in this package are rules of thumb, not estimates.
Each trades missing a role against seeing one that is not there. They are checked on simulated
columns and on public surveys, in tests/survey.
"""
