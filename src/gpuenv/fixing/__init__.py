"""Carrying out a plan of gpuenv.mending in an existing environment, and undoing it."""
