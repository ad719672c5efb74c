"""One event of a coding agent's hook. This is the light path: every import here is paid at every tool call."""
