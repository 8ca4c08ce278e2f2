"""Plain DeepSpeed configurations."""
