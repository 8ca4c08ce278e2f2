"""Model and labelled data in, scores out."""
