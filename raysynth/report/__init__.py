"""The evaluation in plain words, and as one HTML page that needs nothing else."""
