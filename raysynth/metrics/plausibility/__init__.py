"""Whether synthetic persons and households could exist."""
