"""Finds patterns, words, globs and phrases in a subject. Each matcher is built when a program first needs it."""
