"""One module for each family of file formats, imported when a file of that family is met."""

SYNTHETIC_MARK = "SYNTHETIC DATA made by raysynth"
