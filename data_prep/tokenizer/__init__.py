"""Learning a tokenizer."""
