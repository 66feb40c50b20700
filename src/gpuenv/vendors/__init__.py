"""Turning what vendors list on their own indexes into records."""
