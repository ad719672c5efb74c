"""What text rules see of a value, and how a match is taken out of it or held back from a stream."""
