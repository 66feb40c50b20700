"""The smallest change that mends an installed environment, worked out with no network."""
