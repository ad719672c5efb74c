"""Performs the outside calls of a suspended machine. Each back end is imported only where it is used."""
