"""From the IR to a program's instructions and constants."""
