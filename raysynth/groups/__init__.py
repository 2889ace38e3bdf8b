"""What holds within a household, and the table from which a generator learns it."""
