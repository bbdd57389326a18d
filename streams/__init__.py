"""The three services, the registry that they share, and the same loop in one process."""
