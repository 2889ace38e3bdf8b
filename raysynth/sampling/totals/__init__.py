"""Whole populations that meet known totals, zone by zone."""
