"""Weighted scores of a synthetic file. `catalogue` lists them; `scoring` adds yardsticks."""
