"""Puts a guard into an agent framework. A framework's package only translates, and what they share is beside them."""
