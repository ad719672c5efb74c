"""The first step: which files make up a policy. The hook's light path imports this package."""
