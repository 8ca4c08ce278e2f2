"""Which names mean what: the paths in each output folder, and the names of splits."""
