"""Rows, weights and schema; files; weighted statistics; splits."""
