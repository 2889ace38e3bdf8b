"""Reading and writing files. All guessing about their cells, numbers and dates happens here."""
