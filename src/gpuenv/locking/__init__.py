"""From a solved stack to a lock, with uv and py-rattler."""
