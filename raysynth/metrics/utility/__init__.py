"""Whether analyses of the files agree."""
