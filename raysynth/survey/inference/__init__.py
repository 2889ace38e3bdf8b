"""What each column is for, from what the user declared and what its cells show."""
