"""From a log to its root cause: reader > scanner > facts > assessment > causes > diagnose."""
