"""The values that every other package passes around. Nothing here reads a file or decides."""
