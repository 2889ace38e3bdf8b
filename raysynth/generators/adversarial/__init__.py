"""The WGAN paper's generators, which turn a noise vector into a whole row at once."""
