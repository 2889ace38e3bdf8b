"""The steps from a trained generator to rows that can be shared."""
