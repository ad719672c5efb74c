import pytest
from lark import Token, UnexpectedToken
from lark.lexer import Lexer

from otari_guardrails import grammar


class TerminalNames(Lexer):
    def __init__(self, configuration):
        pass

    def lex(self, text):
        return (Token(name, name) for name in text.split())


def shape(terminals):
    tree = grammar.load("regex", lexer=TerminalNames).parse(terminals)
    return [str(node.data) for node in tree.iter_subtrees_topdown()]


def test_a_repeat_binds_tighter_than_a_sequence_and_that_than_a_bar():
    assert shape("ATOM ATOM REPEAT _BAR") == ["alternation", "sequence", "atom", "repeat", "atom", "sequence"]


def test_flags_cannot_be_repeated():
    with pytest.raises(UnexpectedToken):
        shape("ATOM _FLAGS REPEAT")


def test_lark_still_shows_how_each_terminal_is_spelt():
    spellings = grammar.terminals(grammar.load("condition"))
    assert (spellings["LPAR"], spellings["_AND"]) == ("(", r"and\b")
