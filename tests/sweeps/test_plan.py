import pytest

from torchgp import Expression, SettingsError, Sweep
from torchgp.sweeps.forms import form_of


def test_a_file_gives_each_combination_with_paths_from_its_folder(tmp_path):
    (tmp_path / "study.toml").write_text("""
        seeds = [3, 7]
        max_size = 9
        [grid]
        data = ["a.csv", "more/b.csv"]
        restart_after = [5, "none"]
        [variants]
        plain = {}
        tuned = { optimizer = "adam", max_size = 11, mutations = ["point"] }
    """)
    sweep = Sweep.read(tmp_path / "study.toml")
    assert len(sweep) == 16
    assert [str(cell) for cell in sweep.cells[:5]] == [
        *("a.csv, plain, restart_after=5", "a.csv, plain, restart_after=none"),
        *("a.csv, tuned, restart_after=5", "a.csv, tuned, restart_after=none"),
        "b.csv, plain, restart_after=5",
    ]
    first, last = sweep.cells[0].job, sweep.cells[-1].job
    assert (first.settings.max_size, first.settings.n_jobs) == (9, 1)
    assert (last.settings.max_size, last.settings.optimiser) == (11, "adam")
    assert (last.settings.restart_after, last.table.data) == (None, str(tmp_path / "more/b.csv"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"grid": {"optimser": ["lm"]}}, 'grid: unknown key "optimser"; did you mean "optimiser"'),
        ({"variants": {"a": {"iland": 2}}}, 'variants.a: unknown key "iland"'),
        ({"gird": {}}, 'did you mean "grid"'),
        ({"grid": {"islands": [1, 0]}}, r"islands: .*\(in islands=0\)"),
        ({"grid": {"islands": 2}}, "islands must be a list"),
        ({"grid": {"islands": []}}, "islands must be a list"),
        ({"grid": {"islands": [2, 2]}}, "lists 2 twice"),
        ({"grid": [1]}, "grid: must be a table"),
        ({"variants": {"a": 1}}, "variants.a: must be a table"),
        ({"grid": {"islands": [1]}, "variants": {"a": {"islands": 2}}}, "islands is varied"),
        ({"grid": {"bootstrap": True}}, "belongs at the top"),
        ({"grid": {"plugin": ["a.py"]}}, "never runs code"),
        ({"seeds": 0}, "seeds: must be"),
        ({"seeds": 10**12}, "seeds: must be"),
        ({"seeds": [1, 1]}, "one seed twice"),
        ({"seeds": 2, "seed": 1}, "give them once"),
        ({"bootstrap": 20}, "seeds says how many"),
        ({"data": "-"}, "name a file"),
        ({"out": "runs"}, "out:"),
        ({"grid": dict.fromkeys(("islands", "max_size", "stall"), (*range(1, 999),))}, "limits"),
    ],
)
def test_a_mistake_is_named(values, message):
    with pytest.raises(SettingsError, match=message):
        Sweep({"data": "table.csv"} | values)


@pytest.mark.parametrize(
    ("form", "texts"),
    [
        ("c*exp(c*t) + c", ["5*exp(-0.4*t) + 1", "2 - exp(t*3)*4", "3*(exp(t/2) - 1)"]),
        ("c*x**2/t", ["2*x*x/t", "x**2/(t*3)", "(x + x)*x*t**-1", "(0.5*x)**2/t"]),
        ("c*exp(c*t) + c*exp(c*t)", ["2*exp(-3*t) - 5*exp(t/2)"]),
        ("(x + c)/(x + c)", ["(x + 1)/(2 + x)"]),
        ("-t + x", ["x - t", "-(t - x)"]),
        ("x**4", ["x**4", "x**2*x**2"]),
        ("x**c", ["x**1.3", "x**-0.7"]),
        ("x/(t + c)", ["x/(2 + t)", "x/(t - 1)"]),
        ("min(t, x); c", ["min(x, t); 2", "min(t, x); 3*sin(1)"]),
        ("if(x < c, t, c*x)", ["if(x < 2, t, x*3)"]),
        ("f(t) + f(x) where f(a) = c*a", ["f(x) + f(t) where f(a) = a*2"]),
        ("c[group]*exp(c[group]*t)", ["c1*exp(c2*t)", "exp(t*c1)*c2"]),
    ],
)
def test_a_form_ignores_constants_and_order(form, texts):
    assert {form_of(Expression.parse(text, ["x", "t", "c1", "c2"]), 2) for text in texts} == {form}


def test_a_blank_is_not_taken_for_a_column():
    assert form_of(Expression.parse("2*c"), 1) == "c_*c"
