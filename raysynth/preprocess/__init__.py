"""From a survey to the table that a generator is fitted to."""
