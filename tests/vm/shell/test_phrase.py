import pytest

from otari_guardrails.vm.shell import PhraseError, split_phrase


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  yarn   add \n", ["yarn", "add"]),
        ("yarn add # it's banned; use pnpm", ["yarn", "add"]),
        ("open page#top", ["open", "page#top"]),
        ('say "x || y"', ["say", "x || y"]),
        ("'yarn add'", ["yarn add"]),
        ("make 2>&1", ["make", "2>&", "1"]),
        (">go.sum", [">", "go.sum"]),
        ("make &>log", ["make", "&>", "log"]),
        ('rm -rf "$HOME" *.bak', ["rm", "-rf", "$HOME", "*.bak"]),
        ("a\\ b $'\\x41' \"\\n\\\"\" ''", ["a b", "A", '\\n"', ""]),
        ("git \\\n push", ["git", "push"]),
    ],
)
def test_words(text, words):
    assert split_phrase(text) == words


@pytest.mark.parametrize(
    ("kind", "text"),
    [("unbalanced", text) for text in ("echo 'oops", 'echo "oops', "echo $'oops\\'", "echo \\")]
    + [("empty", text) for text in ("", "   ", "# later", "# one\n# two", "''")]
    + [("separator", text) for text in ("helm;", "a && b", "a | b", "a &", "(a)", "a\nb", "-exec rm {} \\;", ";")],
)
def test_refusals(kind, text):
    with pytest.raises(PhraseError) as caught:
        split_phrase(text)
    assert caught.value.kind == kind
    assert str(caught.value) == caught.value.message == caught.value.message.lower()
    assert "\n" not in caught.value.message
