"""From a lock to an environment, or to a bundle for a machine without a network."""
