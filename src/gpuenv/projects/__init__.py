"""A project's own dependency file: the Manifest that it makes, and its repair."""
