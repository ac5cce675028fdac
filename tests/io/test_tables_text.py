"""The same table, however it was typed or saved, and a refusal where that is not certain."""

import numpy as np
import pytest

from torchgp.errors import DataError
from torchgp.io.tables import read_inputs, read_training_table

PLAIN = "a,b,y\n1.5,1200.25,3\n2.25,-4,0.125\n3,980.5,-7.5\n"
HEADER, BODY = PLAIN.split("\n", 1)
VALUES = [[1.5, 1200.25, 3], [2.25, -4, 0.125], [3, 980.5, -7.5]]
GERMAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def values(table):
    return np.c_[table.X, table.y].tolist()


SAME = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "spaces": "   a        b      y\n 1.5  1200.25      3 \n2.25       -4  0.125\n3 980.5 -7.5",
    "padding": PLAIN.replace(",", " , "),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in PLAIN.split()),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", "  "),
    "quoted decimal commas": 'a,b,y\n"1,5","1200,25",3\n"2,25",-4,"0,125"\n3,"980,5","-7,5"\n',
    "thousands commas": PLAIN.replace("1200.25", '"1,200.25"'),
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "signs and exponents": PLAIN.replace("-4", "\N{MINUS SIGN}4").replace("1.5", "+0.15D+01"),
    "title": "Run 5, second try\n\n" + PLAIN,
    "padded title": "Results,,\n,,\n" + PLAIN + ",,\nSource: the lab,,\n",
    "metadata": "Operator:,Kim\nRows:,3\n" + PLAIN,
    "sep line": "sep=;\n" + GERMAN,
    "comments": "# made, by, hand\n"
    + PLAIN.replace("3\n", "3\n#9,9\n#9,9,9\n# 9,9,9\n  \n\n")
    + "# end",
    "commented header": "# a b y\n" + BODY.replace(",", " "),
    "commented csv header": "# note\n#" + PLAIN,
    "units": f"{HEADER}\n[m],[kg],[-]\n{BODY}",
    "group names": "inputs,,output\n" + PLAIN,
    "markdown": "| a | b | y |\n|---|---|--:|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.split()),
    "labelled header": "Some words\n\nData: " + PLAIN.replace(",", "  "),
    "fence": f"```csv\n{PLAIN}```\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in the body": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "index": ",a,b,y\n" + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.split())),
    "index of R": '"a" "b" "y"\n"1" 1.5 1200.25 3\n"2" 2.25 -4 0.125\n"3" 3 980.5 -7.5\n',
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_table(save, text):
    table = read_training_table(save(text))
    assert (table.variables, table.target, table.dropped_rows) == (("a", "b"), "y", 0)
    assert values(table) == VALUES


@pytest.mark.parametrize("top", ["", "My results\n\n", "# no names here at all\n"])
@pytest.mark.parametrize("body", [BODY, GERMAN.split("\n", 1)[1], BODY.replace(",", "  ")])
def test_no_header(save, top, body):
    table = read_training_table(save(top + body))
    assert (table.variables, table.target, values(table)) == (("x0", "x1"), "x2", VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["ä", "Länge", "T [°C]", "µ", "m²", "€/kg", "é°±²³µ"])
def test_encodings(save, encoding, name):
    assert read_training_table(save(name + PLAIN[1:], encoding)).variables == (name, "b")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("text", ["San Luis Obispo", "2024-01-02 10:00:00", "Run 5", '"Smith, J"'])
def test_text_cells_do_not_sway_the_separator(save, separator, text):
    rows = [["place", "flow rate", "y"], *([text, str(i), "0.5"] for i in range(80))]
    table = read_training_table(save("\n".join(map(separator.join, rows))))
    assert (table.variables, values(table)) == (("flow rate",), [[i, 0.5] for i in range(80)])


def test_names_survive(save):
    names = ("E", "lambda", "flow rate", "flow_rate", "rh %", "[bold]", "Δλ", "длина", "Na", "2020")
    text = ",".join(names) + ',"p, q"\n' + "1," * len(names) + "2\n"
    table = read_training_table(save(text))
    assert (table.variables, table.target) == (names, "p, q")


@pytest.mark.parametrize("mark", [".", ","])
def test_numbers_round_trip(save, mark):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(500, 3)) * 10.0 ** rng.integers(-300, 300, (500, 3))
    data[0] = 5e-324, 2.2250738585072011e-308, 1.7976931348623157e308
    text = "\n".join(";".join(map(repr, row)) for row in data.tolist()).replace(".", mark)
    assert values(read_training_table(save(text))) == data.tolist()


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_decimal_settles_ambiguity(save, decimal, value):
    assert read_training_table(save("a;y\n1,234;1\n5;2"), decimal=decimal).X[0, 0] == value


def test_one_column(save):
    read = read_inputs(save("flow rate\n1.5\n\n2\n"), ["flow rate"])
    np.testing.assert_array_equal(read, [[1.5], [np.nan], [2]])
    assert read_inputs(save("a\n1,5\n2,5\n"), ["a"], decimal=",").tolist() == [[1.5], [2.5]]


REFUSED = [
    ("", "is empty"),
    ("# nothing\n", "no rows"),
    ("a,b,y\n", "no rows"),
    ("\0\1\2\0\0\3", "no text"),
    ("a,a,y\n1,2,3\n", '2 columns are named "a"'),
    (PLAIN.replace("1.5", "1.5x"), 'line 2, column "a": "1.5x" is not a number'),
    (PLAIN.replace("-4", "(4)"), r'line 3, column "b": "\(4\)" is not a number'),
    (PLAIN.replace("-7.5", "abc"), 'line 4, column "y": "abc"'),
    (PLAIN.replace("1.5", "#DIV/0!"), 'line 2, column "a": "#DIV/0!"'),
    ("a,y\noops,1\n2,3\n4,5\n", 'line 2, column "a": "oops"'),
    ("a,y\n1,2\n2,3\noops,\n", 'line 4, column "a": "oops"'),
    ("a,y\nbad,worse\n2,3\n4,5\n", "line 1 and line 2"),
    (BODY.replace("1.5", "l.5"), 'line 1, column "x0": "l.5"'),
    ("a,y\n<LOD,1\n<LOD,2\n<LOD,3\n0.5,4\n", 'line 2, column "a": "<LOD"'),
    ('note,a,y\n"two\nlines",1,2\n\nok,2,3\nok,3x,4\n', 'line 6, column "a": "3x"'),
    (PLAIN + PLAIN, 'line 5, column "a": "a"'),
    (PLAIN.replace("-4", "-inf"), 'line 3, column "b": "-inf" is infinite'),
    (PLAIN.replace("-4", "1e999"), "is infinite"),
    (PLAIN.replace("1.5,", ""), "line 2 has 2 cells"),
    (PLAIN.replace("2.25", "2,25"), "line 3 has 4 cells"),
    (PLAIN + "4,5", "line 5 has 2 cells"),
    ("a,y\n1,2,5\n2,3,5\n", "line 1 has 2 names"),
    ("a\n1,5\n2,5\n", "--decimal"),
    ("flow rate  y\n1.5  2\n2.5  3\n", "line 1 has 3 names"),
    ('a,y,note\n1,2,"open\n3,4,b\n', "line 2 opens a quote"),
    ("a;y\n1,234;1\n5;2\n", 'line 2, column "a": "1,234" is ambiguous.*--decimal'),
    ("a;y\n1.234;1\n5;2\n", '"1.234" is ambiguous'),
    ("a;y\n1.234;1,5\n5;2,5\n", '"1.234" is ambiguous'),
    ("a\ty\n0.5\t1\n1,234\t2\n0.25\t3\n", '"1,234" is ambiguous'),
    ("a;y\n0.5;1\n1,5;2\n0.25;3\n", '"1,5" is not a number.*--decimal'),
    (f"{HEADER}\nm,kg,s\n{BODY}", "line 1 and line 2 could each be the header"),
    ("0,1,2\n0.5,1.5,2.5\n1.5,2.5,3.5\n", "column numbers or data"),
    ("id,2020,2021\np,2,3\nq,5,6\n", "column numbers or data"),
    ("id,a,y\np,1,2\nq,3,4\nTotal,4,6\n", "line 4 looks like a summary"),
    ("a,b,y\n1,,3\n,2,3\n4,,5\n", 'no rows are left.*"b"'),
]


@pytest.mark.parametrize(("text", "message"), REFUSED)
def test_refusals(save, text, message):
    with pytest.raises(DataError, match=f"table.csv: .*{message}"):
        read_training_table(save(text))
