import csv
import io
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from tests.cli.test_mete import run

HOSTILE = "<script>alert(1)</script> $\\nope$"


@pytest.fixture
def census(tmp_path):
    random = np.random.default_rng(0)
    species = np.array([HOSTILE, *"abcdefghijk"])[np.minimum(random.logseries(0.9, 300) - 1, 11)]
    site = np.r_[["lonely"], random.choice(["=1+1", "<b>north"], 299)]
    columns = {"row": random.integers(4, size=300), "col": random.integers(4, size=300)}
    frame = pd.DataFrame(
        {"site": site, "species": species, "mass": random.lognormal(size=300)} | columns
    )
    frame.to_csv(tmp_path / "census.csv", index=False)
    return tmp_path / "census.csv"


@pytest.mark.slow
def test_groups_as_json_csv_and_text(census):
    records = json.loads(run(census, "--by", "site", "--json", "--distances").stdout)
    assert [record["site"] for record in records] == ["<b>north", "=1+1", "lonely"]
    assert records[0]["distances"][1] == records[1]["distances"][0] > 0
    assert records[2]["beta"] is None
    rows = list(csv.DictReader(io.StringIO(run(census, "--by", "site", "--csv").stdout)))
    assert (rows[1]["site"], float(rows[1]["beta"])) == ("'=1+1", records[1]["beta"])
    assert "No solution: METE needs" in run(census, "--by", "site").stdout


@pytest.mark.slow
def test_a_report_keeps_names_as_text(census):
    page = census.with_name("out.html")
    assert run(census, "--by", "site", "--report", page).exit_code == 0
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed(page.read_text())
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    assert [a["src"][:10] for tag, a in tags if tag == "img"] == ["data:image"] * 7
    assert {HOSTILE, "<b>north", "Species abundance", "Lambert W"} <= set(text)


def test_a_failed_write_leaves_the_old_file(census, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    page, before = census.with_name("out.html"), census.read_bytes()
    page.write_text("old")
    monkeypatch.setattr("igeom.cli.report.build_report", lambda *_: "new")
    monkeypatch.setattr("os.replace", fail)
    assert "No space left" in run(census, "--report", page).stderr
    assert "would replace the census" in run(census, "--report", census).stderr
    assert (page.read_text(), census.read_bytes()) == ("old", before)
    assert len(list(census.parent.iterdir())) == 2
