"""The heads: from the encoder's outputs to a loss, and to predictions."""
