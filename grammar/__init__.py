"""The Lark grammars and their loader."""
