import random

import numpy as np
import pytest

from dpfci.errors import InputError
from dpfci.readers.decode import scanner
from dpfci.readers.options import CHOICES
from tests.readers import test_text
from tests.readers.helpers import contents

TEXTS = [text for text, _ in test_text.FORMS.values()] + [
    "a b 0.9\nc 1\n",
    'a,"b c"\nd\n',
    "1 a:0.5 b:0.25\n2: b:1\n3\n",
    "a\tb:0.75:0.5\t0.25\nb:1:1\n",
    "%x\n@ITEM=1=a\n@ITEM=2=b\n1 2\n#3\n2\n",
    "1 -1 2 -1 -2\n",
    "a b c\n1 0 1\n0 0 1\n",
    "a:0.5 b:0.25 : 0.9\n: 1\na:1 : 0.5\n",
    "@ALTERNATIVES\n@EXCLUSIVE=a b\n1 a:0.5 b:0.25 : 0.5\n1 a:1 : 0.5\n2 : 1\n",
    "@ALTERNATIVES\n1 a b : 0.5\n1 a : 0.5\n",
]
DOCUMENTS = [
    '[{"id": 1, "items": ["a", "b"], "prob": 0.5}, {"id": 2, "items": [], "prob": 1}]',
    '{"id": 1, "item": "a"}\n{"id": 1, "item": "b"}\n',
    '["a", "b"]\n["a"]\n',
    '{"cat": {"0": 0.5, "1": 1}, "dog": {"0": 0}}',
    '{"columns": ["a", "b"], "data": [[1, 0], [0, 1]]}',
    "@relation r\n@attribute a {x,y}\n@attribute prob real\n@data\nx,0.5\n?,1\n",
    "@relation r\n@attribute a {0,1}\n@attribute b real\n@data\n{0 1}\n{1 0.5}\n",
]
TABLES = [
    "id,item,prob\n1,a,0.5\n1,b,90%\n2,a,1\n",
    "Title\nTID;Items;Prob.\n1;a b;0,5\n2;c;1\n",
    "items\n\"['a', 'b']\"\n[]\n",
    "id\tsky\tsea\tscore\n1\tblue\t\t0.5\n2\tgrey\tcalm\t1\n",
    ",a,b\n0,0.5,0\n1,True,\n",
    "a,b\nb,a,c\nc\n",
    "Item(s),Item 1,Item 2\n2,a,b\n1,b,\n",
    "Item1,Item2,Item3\na,b\nb,a,c\n",
    "Invoice,Date,Description,Qty\n1,x,a,2\n1,x,b,-1\n2,y,a,1\n",
    '"a","b"\n"1",2,0\n"2",0,1\n',
    "sky,cat,dog,speed,prob\nwet,0.25,0.75,3.5,0.5\ndry,0.9,0.1,7.25,1\ndry,1,0,12,1\n",
    ",pet,pet\n,cat,dog\nid,,\n1,0.25,0.5\n2,0.9,0.1\n",
    "id,item,score,row prob\n1,a,0.5,0.9\n1,b,0.25,0.9\n2,a,1,0.5\n",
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
    [
        ("a.txt", TEXTS, "format", CHOICES["format"]),
        ("a.csv", TABLES, "layout", CHOICES["layout"]),
        ("b.csv", TABLES, "header", (True, False)),
        ("a", DOCUMENTS, "quantity", (True, False)),
    ],
    ids=["text", "csv", "headers", "documents"],
)
def test_every_input_gives_a_database_or_an_input_error(
    reads, name, texts, option, choices, seed=0, rounds=1500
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


@pytest.mark.parametrize("recognised", [False, True])
@pytest.mark.parametrize("form", range(len(scanner.FORMS)), ids=scanner.FORMS)
def test_the_scanner_stays_within_any_block(form, recognised):
    """With DPFCI_CHECKED=1, any read or write out of bounds raises."""
    draw = random.Random(form)
    for _ in range(1500):
        alphabet = draw.choice([b"a: \n", b"0.1:() \t\n", b"1:\n", bytes(range(1, 256))])
        text = bytes(draw.choices(alphabet, k=draw.randrange(40))) + b"\n"
        block = np.frombuffer(text.join([scanner.PADDING] * 2), np.uint8)
        name, extra = scanner.FORMS[form], draw.random() < 0.5
        blank = ord(" ") - (name == "pami" and draw.random() < 0.5)
        weighted = name in ("peterson", "spmf") and draw.random() < 0.5
        settings = scanner.Form(
            form, blank, recognised, draw.random() < 0.4, extra and name == "pami", weighted
        )
        found = scanner.Scanned.sized(len(block))
        counts = scanner.scan(block, settings, found)
        if counts.fits:
            assert counts.lines == text.count(b"\n")
            for spans in (
                found.labels[: 2 * counts.labels],
                found.ids[: 2 * counts.rows * settings.numbered],
            ):
                places = [len(scanner.PADDING), *spans, len(scanner.PADDING) + len(text)]
                assert places == sorted(places), text
