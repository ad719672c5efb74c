"""Policy sources in, a verified program out."""
