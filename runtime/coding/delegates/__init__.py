"""The models and scripts that gates hand a decision to."""
