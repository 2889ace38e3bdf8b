"""Generators that draw one variable after another, each given those before it."""
