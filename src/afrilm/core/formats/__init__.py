"""Labelled data: reading it, finding its splits, and writing predictions back in its own format."""
