"""Enforces a policy on a coding agent: at each of its steps, and on what its turn has changed."""
