"""The instruction set, program format, verifier, interpreter and matchers. Nothing here does I/O."""
