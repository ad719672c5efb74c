"""One file for each program that runs a coding agent."""
