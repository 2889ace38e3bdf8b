"""Building blocks of the neural generators. For speed, gradients are coded without autograd."""
