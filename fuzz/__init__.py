"""Coverage-guided fuzzing of the parsers. `make fuzz` runs it; the targets themselves need no fuzzer."""
