import gzip
import random
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

from dpfci import read
from dpfci.errors import InputError
from dpfci.readers.sources import files
from tests.readers.helpers import SCORES, TRAFFIC, certain, contents

FORMS = {
    "dpfci": ("a b c d : 0.9\na b c : 0.6\na b c : 0.7\na b c d : 0.9\n", TRAFFIC),
    "fimi": ("1 2 007\n2\n", certain(["1", "2", "007"], "2")),
    "spmf": ("cat(0.9) dog(0.25)\ndog(0.5)\ncat(1) owl(0.125)\n", SCORES),
    "peterson": ("cat:0.9 dog:0.25\ndog:0.5\ncat:1 owl:0.125\n", SCORES),
    "pami": ("cat\tdog:0.9\t0.25\ndog:0.5\ncat\towl:1\t0.125\n", SCORES),
}
MESSES = {
    "clean": lambda text: text,
    "gzip": lambda text: gzip.compress(text[:9].encode()) + gzip.compress(text[9:].encode()),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "returns": lambda text: text.replace("\n", "\r"),
    "unended": str.rstrip,
    "blanks": lambda text: "\n \n" + text.replace("\n", " \t\n\n  ").replace(" ", " \xa0"),
    "comments": lambda text: "# note: 1\n@CONVERTED_FROM_TEXT\n" + text.replace("\n", "\n% x y : 0.5\n"),
    "spelling": lambda text: (
        text.replace("0.9", "90%").replace("0.25", "0,25").replace("0.6", "6e-1").replace("0.5", ".5")
    ),
}


@pytest.mark.parametrize("mess", MESSES)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_however_saved(reads, form, mess):
    text, expected = FORMS[form]
    database = reads(MESSES[mess](text))
    assert contents(database) == expected
    assert form in database.reading.lower()
    assert contents(reads(MESSES[mess](text), format=form)) == expected


@pytest.mark.parametrize(
    ("text", "form", "expected"),
    [
        ("a b:0.3\nc: 0.5\n: 1\nd :0", None, [({"a", "b"}, 0.3), ({"c"}, 0.5), (set(), 1), ({"d"}, 0)]),
        ("a:0.3", None, [{"a": 0.3}]),
        ("a:0.3", "dpfci", [({"a"}, 0.3)]),
        ("a:0.3\nwhole milk\tb:0.1\t0.2", None, [{"a": 0.3}, {"whole milk": 0.1, "b": 0.2}]),
        ("a b:0.1 0.2", None, [{"a": 0.1, "b": 0.2}]),
        ("size:1 2:30 : 0.5", None, [({"size:1", "2:30"}, 0.5)]),
        ("GO:0008150 2:30-3:00", None, certain(["GO:0008150", "2:30-3:00"])),
        ("GO:01:0.5 b:0", None, [{"GO:01": 0.5}]),
        ("f(x)(0.5)", None, [{"f(x)": 0.5}]),
        ("#title\n#a #b : 0.5\n#note: see above\nc : 1", None, [({"#a", "#b"}, 0.5), ({"c"}, 1)]),
        ("#a b:1 0.5", "fimi", certain(["#a", "b:1", "0.5"])),
        ("a b 0.9\n0.5\nc 1", "trailing", [({"a", "b"}, 0.9), (set(), 0.5), ({"c"}, 1)]),
        ('whole milk, "a, b"\n\nc,,\n', "basket", certain(["whole milk", "a, b"], "c")),
        ("a,b c\nd e\n", None, certain(["a,b", "c"], "de")),
        ("a,b : 0,5\n", "dpfci", [({"a,b"}, 0.5)]),
        ('5" "a" b,c : 0,5\n', None, [({'5"', '"a"', "b,c"}, 0.5)]),
        ("2 1\n3 1\n", None, certain("21", "31")),
    ],
)
def test_corners_of_the_forms(reads, text, form, expected):
    assert contents(reads(text, format=form)) == expected


@pytest.mark.parametrize("first", FORMS)
@pytest.mark.parametrize("second", FORMS)
def test_mixed_forms_are_refused_at_the_line_that_differs(reads, first, second):
    line = {form: text.splitlines()[0] for form, (text, _) in FORMS.items()}
    text = f"{line[first]}\n\n{line[first]}\n{line[second]}\n"
    if first == second:
        assert len(reads(text)) == 3
    else:
        with pytest.raises(InputError, match=rf"(?i)data.txt line 4: .* is in the {second} form"):
            reads(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a : 0.5\n\nb : 1.3", "line 3: probability 1.3 is above 1"),
        ("a : -0.5", "line 1: probability -0.5 is below 0"),
        ("a : nan", "line 1: probability 'nan' is not a number"),
        ("a : high", "'high' is not a number"),
        ("a : 1\nb :", "line 2: the probability is missing"),
        ("a : 0.5 0.4", "line 1: .* not in the dpfci form"),
        ("a b : 0.5\nc:0.3", "line 2: .* Peterson"),
        ("a:0.5 b : 0.9", "line 1: item 'a:0.5' looks like a probability"),
        ("a(0.5)b(0.4)", "looks like a probability"),
        ("a:0.5 b", "looks like a probability"),
        ("a:1 b:1\nc:0.5 d:3", "line 2: probability 3 is above 1"),
        ("a(0.5)\nb()", "line 2"),
        ("a\tb\tc:0.1\t0.2", "line 1: .*each item needs one probability"),
        ("a\tb:0.1\t0.2\t0.3", "each item needs one probability"),
        ("\na:0.5 a:0.6", "line 2: item 'a' comes twice"),
        ("a b c 0.9\nb 1\n", 'format="trailing"'),
        ("a,b,c\nd\n", 'format="basket"'),
        ("a, b : 0.9\nc : 0.5\n", "'a, b' seem to be parted by commas"),
        ("a,b,c : 0.9\n", 'format="dpfci"'),
        ("0.9 a b\n1 a\n", "start with fractions like 0.9"),
        ("1: 0.8 2: 0.5\n", "line 1: item '1:' looks like a probability"),
        ('a : 1\n"whole milk" tea : 0.9\n', "line 2: .* a quoted label"),
        ("My data\na b : 0.9\na : 0.5\n", "line 2: .* is in the dpfci form"),
        ("whole milk,tea\n", 'format="basket"'),
        ("#note\na b\n", "line 1: .*comment"),
        ("", "no transactions"),
        ("# only this\n", "no transactions"),
        ("a b".encode("utf-16"), "not UTF-8"),
        ("é b".encode("latin-1"), "not UTF-8"),
        (gzip.compress(b"a b\n" * 999, mtime=0)[:-12], "cannot be read"),
    ],
)
def test_bad_text_is_refused_with_its_place(reads, text, message):
    with pytest.raises(InputError, match=message):
        reads(text)


def test_probabilities_are_exactly_pythons(reads):
    draw = random.Random(4)
    words = ["0", "1", "1.000", "0.", "5e-324", "0." + "9" * 18, "0." + "0" * 21 + "1", "0." + "3" * 400]
    for _ in range(20_000):
        value = draw.random() ** draw.choice([1, 1, 9])
        halfway = (Decimal(value) + Decimal(np.nextafter(value, 1))) / 2
        words += [repr(value), f"{value:.{draw.randrange(1, 25)}f}", f"{halfway:.{draw.randrange(16, 23)}f}"]
    database = reads("".join(f"a : {word}\n" for word in words))
    assert database.row_probabilities.tolist() == [float(word) for word in words]


@pytest.mark.parametrize("block", [7, 4096, files.BLOCK])
def test_rows_across_blocks_and_vocabularies(reads, monkeypatch, block):
    monkeypatch.setattr(files, "BLOCK", block)
    draw = random.Random(5)
    rows = [
        {
            "x" * draw.randrange(50) + str(draw.randrange(999)): draw.choice([0.5, 1e-7])
            for _ in range(draw.randrange(1, 30))
        }
        for _ in range(300)
    ]
    text = "# head\r\n" + "".join(
        " ".join(f"{item}({chance})" for item, chance in row.items()) + "\r\n" for row in rows
    )
    assert contents(reads(text)) == rows
    with pytest.raises(InputError, match="line 302: probability 2 is"):
        reads(text + "a(2)")


def test_parts_are_read_in_natural_order(tmp_path):
    for name, text in {"p10.txt": "c\n", "p2.txt": "a\nb", "_SUCCESS": "x", ".p2.crc": "y"}.items():
        (tmp_path / name).write_text(text)
    assert contents(read(tmp_path)) == contents(read(tmp_path / "p*")) == certain(*"abc")
    (tmp_path / "p11.txt").write_text("d : 0.5")
    with pytest.raises(InputError, match=r"p11\.txt line 1"):
        read(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent.txt")


def test_an_endless_line_is_refused(reads, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        reads("a " * (1 << 20))


def test_standard_input_and_csv_need_no_pandas(tmp_path):
    (tmp_path / "a.csv").write_text("tid,item,prob\n1,a,90%\n1,,\n")
    program = "import sys; from dpfci import read; "
    program += "print(len(read('-')), len(read('a.csv')), 'pandas' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=gzip.compress(b"a : 1e-1\nb : 5%\n"),
        capture_output=True,
        cwd=tmp_path,
    )
    assert done.stdout.split() == [b"2", b"1", b"False"], done.stderr
