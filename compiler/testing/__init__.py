"""Runs a policy's examples and case files."""
