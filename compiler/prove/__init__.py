"""What a rule can match, worked out on automata. Only `validate`, `plan` and `diff` pay for this."""
