"""What a coding agent did and said, by its own records."""
