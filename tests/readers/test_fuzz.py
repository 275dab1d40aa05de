import random

import pytest

from dpfci.errors import InputError
from dpfci.readers.reading import FORMATS, LAYOUTS
from tests.readers import test_text
from tests.readers.helpers import contents

TEXTS = [text for text, _ in test_text.FORMS.values()] + ["a b 0.9\nc 1\n", 'a,"b c"\nd\n']
TABLES = [
    "id,item,prob\n1,a,0.5\n1,b,90%\n2,a,1\n",
    "Title\nTID;Items;Prob.\n1;a b;0,5\n2;c;1\n",
    "items\n\"['a', 'b']\"\n[]\n",
    "id\tsky\tsea\tscore\n1\tblue\t\t0.5\n2\tgrey\tcalm\t1\n",
    ",a,b\n0,0.5,0\n1,True,\n",
]
PIECES = [
    *" \t\n\r:(),;|\"'#%@/\\[]{}=.-e019a\0\x01\x1c\x85\xa0\u2028é\ufeff",
    "0.5",
    "nan",
    "1e999",
    "9" * 30,
    "id",
    "item",
    "prob",
    "\n\n",
    "# ",
]


def mutated(draw, text):
    pieces = list(text)
    for _ in range(draw.choice([1, 1, 2, 3, 10])):
        start = draw.randrange(len(pieces) + 1)
        pieces[start : start + draw.choice([0, 0, 1, 1, 5, 30])] = draw.choices(PIECES, k=draw.randrange(3))
    data = "".join(pieces).encode()
    return data if draw.random() < 0.98 else draw.choice([b"", b"\x1f\x8b", b"PAR1\x15"]) + draw.randbytes(30)


@pytest.mark.parametrize(
    ("name", "texts", "option", "choices"),
    [("a.txt", TEXTS, "format", FORMATS), ("a.csv", TABLES, "layout", LAYOUTS)],
    ids=["text", "csv"],
)
def test_every_input_gives_a_database_or_an_input_error(
    reads, name, texts, option, choices, seed=0, rounds=2500
):
    draw = random.Random(seed)
    accepted = 0
    for _ in range(rounds):
        data = mutated(draw, draw.choice(texts))
        options = {option: draw.choice(choices)} if draw.random() < 0.3 else {}
        try:
            contents(reads(data, name, **options))
            accepted += 1
        except InputError:
            pass
        except Exception as error:
            error.add_note(f"{data!r} with {options}")
            raise
    assert rounds / 10 < accepted < rounds
