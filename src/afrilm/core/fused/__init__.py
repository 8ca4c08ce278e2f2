"""Triton kernels for the encoder, its loss and AdamW. No kernel is specialised on the token count."""
