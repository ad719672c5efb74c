"""Reads shell text as a shell would, to say which commands it runs and whether a policy's phrase is among them.

    sudo -u ci sh -c 'cd app && git -C . push -f'      runs `git push --force`

`lexer` and `parser` make a tree, and `reader` walks it, with `expansion` for words and `wrappers` for programs that run
others. `invocation` turns a command into facts, by `options` and the table in `programs`. `matching` compares those
with phrases. Nothing is ever executed.
"""

from .matching import PhraseSet, satisfies
from .phrase import PhraseError, split_phrase

__all__ = ["PhraseError", "PhraseSet", "satisfies", "split_phrase"]
