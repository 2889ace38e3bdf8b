"""Distances between the files as clouds of weighted points."""
