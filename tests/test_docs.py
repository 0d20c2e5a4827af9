import inspect
import re
import runpy
from pathlib import Path

import matplotlib
import pytest

import igeom as ig
from tests.families.catalogue_cases import CASES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def marked(page):
    slow = page.stem in ("dynamics", "large", "models", "statistics")
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if code_of(page)])
def test_the_code_in_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), page.name, "exec"), {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("annealing_schedule", "kT dissipated"),
        ("census_dynamics", "against pure diffusion"),
        ("density_from_moments", "rebuilt"),
        ("evidence", "log Bayes factor"),
        ("gamma_geodesics", ""),
        ("gaussian_dynamics", "E log sd"),
        ("inverse_ising", "largest standard error: 0.0"),
        ("ising_from_samples", "agrees with 238.642"),
        ("jaynes_die", "0.34749"),
        ("logistic_regression", "Estimate from 500"),
        ("many_devices", "solved on"),
        ("mete_dynamics", "mean (S, N, E)"),
        ("reweighting", "effective sample size"),
        ("sloppy_exponentials", "standard deviations away"),
        ("sphere_mixture", "Mixture of 3"),
        ("three_state_dynamics", "by Fokker-Planck"),
    ],
)
def test_an_example_runs(name, words, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert words in capsys.readouterr().out if words else (tmp_path / f"{name}.png").exists()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w/.]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_catalogue_table_matches_the_registry():
    text = (ROOT / "docs/catalogue.md").read_text("utf-8")
    rows = re.findall(r"^\| `(.*?)` \|(.*?)\|(.*?)\|", text, re.MULTILINE)
    assert sorted(name for name, *_ in rows) == sorted(CASES)
    for name, settings, parameters in rows:
        constructor = ig.families._FAMILIES.constructors[name]
        assert settings.strip() == ", ".join(inspect.signature(constructor).parameters)
        assert parameters.strip() == ", ".join(constructor(**CASES[name].settings).everyday)


def test_the_table_of_models_matches_the_registry():
    text = (ROOT / "docs/models.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `([a-z-]+)` \| ([a-z, ]+) \|[^|]*\|$", text, re.MULTILINE))
    assert rows == {name: ", ".join(ig.models.get(name).everyday) for name in ig.models.names()}


def test_the_api_reference_is_current():
    built = runpy.run_path(str(ROOT / "docs/build_api.py"))["reference"]()
    assert built == (ROOT / "docs/api.md").read_text("utf-8"), "run python docs/build_api.py"
