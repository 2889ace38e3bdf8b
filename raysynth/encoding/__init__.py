"""Variables to numbered states and back, with rare values left behind."""
