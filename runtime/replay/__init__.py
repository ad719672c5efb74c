"""Runs a policy over recorded traffic."""
