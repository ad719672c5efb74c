"""What Git can tell of a change."""
