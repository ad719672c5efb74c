"""Changes one value in a JSON document, since most changes to its bytes only make it unreadable."""

import json
import random

ODD_VALUES = [None, True, False, -1, 0, 1, 2**31, 2**64, 0x110000, 1.5, "", "\0", "\ud800", "<9>", "(", [], [[]], {}]


def slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def mutate_json(mutate_bytes, data, most, seed):
    """Each line is a document. `mutate_bytes(data, most)` is the fuzzer's own mutation."""
    chance = random.Random(seed)
    try:
        documents = [json.loads(line) for line in data.splitlines()]
        places = list(slots(documents))
    except (ValueError, RecursionError):
        places = []
    if not places or chance.random() < 0.15:
        return mutate_bytes(data, most)
    (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
    old, kind = holder[key], chance.randrange(6)
    if kind == 0:
        del holder[key]
    elif kind == 1:
        holder[key] = json.loads(json.dumps(other[other_key]))
    elif kind > 2 and isinstance(old, str):
        text = old.encode(errors="replace")
        holder[key] = mutate_bytes(text, len(text) + 32).decode(errors="replace")
    elif kind > 2 and isinstance(old, int):
        holder[key] = not old if isinstance(old, bool) else old + chance.randint(-3, 3)
    else:
        holder[key] = chance.choice(ODD_VALUES)
    return "\n".join(json.dumps(document, separators=(",", ":")) for document in documents).encode()[:most]
