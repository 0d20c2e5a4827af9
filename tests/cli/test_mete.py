import json

import pytest
from typer.testing import CliRunner

from igeom.cli import app
from tests.support import close


def run(*arguments):
    return CliRunner().invoke(app, ["mete", *map(str, arguments)], catch_exceptions=False)


def test_the_built_in_community():
    text = run().stdout
    assert "S = 76, N = 547, E = 15868.26" in text
    assert "0.0428896943362     0.0447103552862         +4.24 %" in text
    assert "autodiff reproduces them" in text
    (record,) = json.loads(run("--json").stdout)
    assert max(record["autodiff_gap"].values()) < 1e-12


def test_the_exact_fit_stands_where_the_closed_forms_do_not():
    state = "--S", 100, "--N", 200, "--E", 1000
    assert "closed forms do not exist" in run(*state).stdout
    (record,) = json.loads(run(*state, "--json").stdout)
    assert record["closed_form"] is None
    close(record["beta"], 0.33500869997080934)


def test_a_file_without_sizes(tmp_path):
    (path := tmp_path / "plot.csv").write_text("sp,count\na,0\nb,0\nc,1\nd,2\ne,10\n")
    assert "Rows left out: 2 (2 with zero count)" in run(path).stdout
    (record,) = json.loads(run(path, "--json").stdout)
    assert record["E"] is record["lambda2"] is record["covariance"] is None
    assert (record["S"], record["N"], record["model"]) == (3, 13, "mete-truncated")


def test_the_options_that_answer_the_readers_questions(tmp_path):
    rows = ["tag,sp,dbh,census,notes", "1,Łoś,3,1,", "1,Łoś,4,1,", "2,b,-2,1,", "9,c,9,2,"]
    rows += [f"{tag},b,{5 * tag},1," for tag in (3, 4, 5, 6)]
    (path := tmp_path / "plot.csv").write_text("\n".join(rows), encoding="cp1250")
    options = "--only", "census=1", "--stems", "sum", "--missing", -2, "--encoding", "cp1250"
    text = run(path, *options).stdout
    assert f"S = 2, N = 5, E = {1 + 9 + 16 + 25 + 36}\n" in text
    assert "Columns passed over: 'notes'." in text
    assert "COLUMN=VALUE" in run(path, "--only", "census").stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--S", 10], "both"),
        (["--S", 10, "--N", 5], "more species"),
        (["absent.csv"], "Cannot read"),
        (["a.csv", "--S", 3], "not both"),
        (["--mass", "m"], "need a file"),
        (["--model", "best"], "Choose from"),
    ],
)
def test_errors_go_to_stderr_alone(arguments, words):
    result = run(*arguments, "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr


def test_real_censuses(census_file):
    arth = run(census_file("arth.csv")).stdout
    assert "0.0379292673876" in arth
    assert "0.00496042694865" in arth
    assert "0.00163238892454" in run(census_file("bci_counts.csv")).stdout
