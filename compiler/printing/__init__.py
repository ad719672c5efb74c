"""Writes a policy in any of its syntaxes."""
