import io

import numpy as np
import pandas as pd
import pytest

import igeom as ig
from igeom.mete import read_census
from tests.support import close

BY_SPECIES = ",plot 1,plot 2,plot 3\nAcer rubrum,5,0,2\nPinus alba,0,,9\nIlex opaca,1,1,0\n"
BY_SITE = ",Acer rubrum,Pinus alba,Ilex opaca\n1,5,0,1\n2,0,,1\n3,2,9,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "census.csv").write_text(text)
        return read_census(tmp_path / "census.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        BY_SPECIES,
        BY_SITE,
        "Acer rubrum,Pinus alba,Ilex opaca\n5,0,1\n0,,1\n2,9,0\n",
        "Survey of 2020\n\n" + BY_SITE.replace(",", ";") + "\nTotal;7;9;2\n",
        BY_SITE[1:].replace(",", "\t"),
        "Species,N,E,S,Total\nAcer rubrum,5,0,2,7\nPinus alba,0,,9,9\nIlex opaca,1,1,0,2\n",
        "site,year,pH,ACRU,PIAL,ILOP,notes\na,2020,6.5,5,0,1,wet\nb,2020,7.1,0,,1,\nc,2021,5.9,2,9,0,\n",
    ],
)
def test_a_matrix_either_way_round(read, text):
    census = read(text, by="site")
    assert (census.S, census.N, sorted(census.abundances)) == (3, 18, [2, 7, 9])
    assert sorted(np.bincount(census.records.groups, census.records.counts)) == [1, 6, 11]


@pytest.mark.parametrize("text", [BY_SPECIES, BY_SITE])
@pytest.mark.parametrize("index_col", [None, 0])
def test_a_matrix_as_a_frame(text, index_col):
    census = read_census(pd.read_csv(io.StringIO(text), index_col=index_col))
    assert dict(zip(census.species, census.abundances, strict=True))["Pinus alba"] == 9
    assert (census.S, census.N) == (3, 18)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (",oak,ash,elm\nnorth,1,0,2\nsouth,4,4,0\n", "--layout species-in-rows"),
        (BY_SITE.replace("9", "many"), "row 4, column 'Pinus alba' holds 'many'"),
        (BY_SITE.replace(",5,", ",5 ind,").replace(",0,,", ",0 ind,,"), "holds '5 ind'"),
        ("site,a,b,c,d\n1,1,0.5,0,2\n2,0,2.5,3,1\n", "part the counts under 'a'"),
        (BY_SITE.replace("9", "-9"), "negative"),
        (BY_SPECIES + "Acer rubrum,1,0,0\n", "'Acer rubrum' more than once"),
    ],
)
def test_doubtful_matrices(read, text, words):
    with pytest.raises(ig.mete.CensusError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("name", "options", "state"),
    [
        ("bci_plot_by_species.csv", {}, (225, 21457, 0)),
        ("anbo_macroeco.csv", {}, (24, 2445, 0)),
        ("azores_adults_wide.csv", {"species": "MF"}, (226, 36269, 8314662.607250)),
    ],
)
def test_public_censuses(census_file, name, options, state):
    census = read_census(census_file(name), **options)
    close([census.S, census.N, census.E or 0], state)


def test_portal_by_year_shares_one_energy_unit(census_file):
    census = read_census(census_file("portal_surveys_1990_2002.csv"), by="year")
    table = ig.mete.fit_groups(census).set_index("year").loc[[1990, 1997, 2002]]
    wanted = [[15, 1209, 5935.787558], [19, 2419, 11040.616797], [15, 2084, 10417.212257]]
    close(table[["S", "N", "E"]], wanted, 1e-9)


@pytest.mark.slow
def test_a_group_without_a_solution_does_not_stop_the_rest():
    frame = pd.DataFrame({
        "site": ["b10"] * 3 + ["B2", "b2", "c", "d"], "species": list("xyzxyxx"),
        "count": [1, 2, 10, 4, 9, 3, 0],
    })  # fmt: skip
    census = read_census(frame, by="site")
    table = ig.mete.fit_groups(census)
    assert list(table["site"]) == ["B2", "b10", "c", "d"]
    close(table["beta"][1], -0.019901046042, 1e-9)
    assert "S <= 1" in table["problem"][2]
    assert "no individuals" in table["problem"][3]
    distances = ig.mete.group_distances(census)
    wanted = ig.distance(ig.families.get("log-series"), ig.Mean([6.5]), ig.Mean([13 / 3]))
    close(distances.loc["B2", "b10"], wanted)
    assert distances.loc["c"].isna().all()


def test_only_complete_quadrats_count():
    row, column = np.indices((3, 5)).reshape(2, -1)
    frame = pd.DataFrame({"row": row, "column": column, "species": np.arange(15), "count": 2})
    table = read_census(frame).species_area()
    assert list(table["cells"]) == list(table["species"]) == [1, 2, 4, 8, 15]
    assert list(table["quadrats"]) == [15, 11, 2, 1, 1]


def test_a_mapped_plot():
    x, y = np.random.default_rng(0).uniform(0, [100, 50], (400, 2)).T
    frame = pd.DataFrame({"gx": x, "gy": y, "sp": np.where(x < 50, "west", "east")})
    table = read_census(frame, extent=(0, 100, 0, 50)).species_area().set_index("fraction")
    assert table.loc[1 / 8, "species"] <= 1 < table.loc[1, "species"]
