"""A survey and its design, the inference of its schema, and weighted estimators."""
