"""Parts that the neural generators share. Their gradients are written out, not taped."""
