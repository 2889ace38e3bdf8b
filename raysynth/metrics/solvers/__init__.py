"""Solvers for optimal transport."""
