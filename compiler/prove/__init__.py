"""Answers questions about every possible input: can this rule fire, does that one cover it, is this policy looser?

Each answer is a proof on automata, an input that the VM has confirmed, or "unknown" once the fuel has run out.
"""
