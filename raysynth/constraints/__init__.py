"""The questionnaire's logic: learned from the data, or written in the schema."""
