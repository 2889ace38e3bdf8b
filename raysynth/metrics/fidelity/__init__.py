"""Whether the files have the same tables and associations."""
