"""Moving a pretrained model to a new vocabulary."""
