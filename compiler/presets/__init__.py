"""The gallery: policies that are ready to adopt."""
