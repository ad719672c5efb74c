"""Finds a policy's files, loads each by itself, and adds them up into one policy."""
