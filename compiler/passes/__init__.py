"""Validation passes over the IR."""
