"""From nodes to rules, and from the rules of several files to one policy."""
