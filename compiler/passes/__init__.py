"""Validation. Each pass is a function from the IR to findings, and changes nothing."""
