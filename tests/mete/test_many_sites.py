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


@pytest.mark.parametrize("sites", ["AA,BB,GY", "GY,AA,BB", "AA,x,BB", "Col,Row,Z", "N,S,rep 1"])
def test_no_site_is_lost_to_its_name(read, sites):
    rows = "Alpha one,5,2,1\nBeta two,1,0,3\nGamma three,0,1,0\nDelta four,0,0,7\n"
    layout = "species-in-rows" if "Row" in sites else None
    census = read(f"species,{sites}\n{rows}", layout=layout)
    assert (census.S, census.N, census.passed_over) == (4, 20, [])


def test_a_column_is_passed_over_on_more_than_its_name_and_is_listed(read):
    census = read(
        "plot,elevation,x,y,Aa,Bb,Cc,year,lat,N,notes\n"
        "p1,120,0,0,2,1,0,2020,45.5,3,wet\np2,340,0,1,0,3,7,2021,45.6,10,\nTotal,,,,2,4,7,,,13,\n"
    )
    assert (census.S, census.N, census.left_out) == (3, 13, {"a total": 1})
    assert census.passed_over == ["elevation", "year", "lat", "N", "notes"]


COUNTS = pd.DataFrame(
    [[1, 2, 0], [4, 0, 1], [0, 2, 2]], ["Aa bb", "Cc dd", "Ee ff"], ["Plot 1", "Plot 2", "Plot 3"]
)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("among", "at", "label", "values"),
    [
        ("Species", 0, "Year", [2019, 2019, 2020]),
        ("Species", 0, "Elevation (m)", [350, 420, 510]),
        ("Species", 0, "Trap nights", [30, 30, 28]),
        ("Species", 0, "Exposition", [3, 1, 2]),
        ("Species", 1, "Canopy", [80, 60, 75]),
        ("Species", 3, "Number of species", [2, 2, 2]),
        ("Species", 3, "Todas juntas", [5, 4, 3]),
        ("Species", 2, "Both above", [5, 2, 1]),
        ("Site", 0, "Wingspan", [12, 9, 30]),
        ("Site", 1, "Ref 1", [126436, 126417, 127143]),
        ("Site", 3, "Mean", [1, 1.67, 1.33]),
    ],
)
def test_a_row_or_column_of_no_counts_is_never_counted(read, turned, among, at, label, values):
    frame = (COUNTS.T if among == "Species" else COUNTS).rename_axis(columns=among)
    frame = frame.rename_axis("Site" if among == "Species" else "Species")
    frame.insert(at, label, values)
    text = (frame.T if turned else frame).to_csv()
    try:
        census = read(text)
    except ig.mete.CensusError as error:
        question, census = str(error), read(text, ignore=label)
        assert repr(label) in question
        assert "--ignore" in question
        assert label == "Mean" or read(text, include=label).N == 12 + sum(values)
    assert (census.S, census.N) == (3, 12)
    assert census.passed_over == [label] or census.left_out == {"an ignored label": 1}


@pytest.mark.parametrize("axes", [("species", "site"), ("site", "species")])
def test_the_margins_of_a_pivot_table(axes):
    rows = COUNTS.stack().rename_axis(["species", "site"]).reset_index(name="n")
    frame = rows.pivot_table("n", *axes, aggfunc="sum", margins=True)
    with pytest.raises(ig.mete.CensusError, match=r"'All'.*--ignore"):
        read_census(frame)
    census = read_census(frame, ignore="All")
    assert (census.S, census.N, census.passed_over) == (3, 12, ["All"])


def test_subtotals_in_a_list(read):
    census = read("family,species,count\nF1,a,3\nF1,b,5\nF1,F1 Total,8\nF2,c,4\nF2,F2 total,4\n")
    assert (census.S, census.N, census.left_out) == (3, 12, {"a total": 2})


def test_the_answers_to_a_question_about_a_column(read):
    text = "species,CA,ID,OR\na,1,2,0\nb,0,4,3\n"
    assert read(text, include="id").N == 10
    assert (read(text, ignore="ID").N, read(text, ignore="ID").passed_over) == (4, ["ID"])
    assert read(text, include="ID", only={"site": ["CA", "ID"]}).N == 7
    assert read("plot,AA,SP,BB\np,2,1,0\nq,5,0,3\n", include="SP").S == 3
    assert read("AA,BB,species\n5,2,a\n3,0,b\n").N == 10
    unlabelled = {"text": "AA,BB,CC\n5,2,1\n3,0,1\n", "layout": "species-in-columns"}
    with pytest.raises(ig.mete.CensusError, match="'AA' may be counts"):
        read(**unlabelled)
    assert (read(**unlabelled, include="AA").N, read(**unlabelled, ignore="AA").N) == (12, 4)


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
        ("site,a,b,c,d\n1,1,0.5,0,2\n2,0,2.5,3,1\n", "column 'b' holds '0.5'"),
        (
            "plot,Aa,Bb,Cc\np1,2,1,0.5\np2,0,3,7.25\n",
            "'Cc' holds '0.5', but a count must be a whole",
        ),
        ("plot,Aa,Bb,Cc\np1,0.5,1,2\np2,7.25,3,0\n", "'Aa' holds '0.5'"),
        ("site,a,b,c\n1,1,+,0\n2,0,r,3\n", "'b' holds text, and parts the counts"),
        ("species,CA,ID,OR\na,1,2,0\nb,0,4,3\n", "'ID' may be counts.*--include.*--ignore"),
        ("species,RJ,MG,SP\na,1,2,0\nb,0,4,3\n", "'SP' may be counts"),
        ("species,AA,ID\na,1,2\nb,0,4\n", "--layout"),
        ("species,AA,BB,Mass\na,1,2,5\nb,0,4,3\n", "'Mass' may be counts"),
        ("species,Depth,AA,BB\na,1,2,5\nb,0,4,3\n", "'Depth' may be counts"),
        ("plot,Aa,Bb,Cc\np,1,2,3\nq,0,4,>100\nr,1,1,c. 50\n", "'Cc' may be counts"),
        ("plot,LAT,ACR,PIN\np,2,1,0\nq,5,0,3\n", "'LAT' may be counts"),
        ("plot,AA,SP,BB\np,2,1,0\nq,5,0,3\n", "'SP' may be the column of species"),
        ("species,AA,,BB\na,1,2,0\nb,0,4,3\n", "'column 3' may be counts"),
        ("species,AA,BB,Total\na,1,2,3\nb,0,4,5\n", "not the sum of the others"),
        ("species,AA,BB\na,1,0\na,0,4\nb,2,0\nb,0,0\n", "Species repeat"),
        (BY_SITE + ",7,9,2\n", "sums of the rows above"),
        (BY_SITE.replace("9", "-9"), "negative"),
        (BY_SPECIES + "Total,6,1,11\nTaxa seen,2,1,2\n", "'Taxa seen' may be no species"),
        ("Ref,species,AA,BB\n12,a,1,2\n7,b,0,4\n", "'Ref' may be counts"),
        ("species;Anzahl;mass\na;3;1,5\nb;5;2,5\nc;4;3\n", "'Anzahl' may hold counts.*--count"),
        ("species,No. of individuals\na,3\nb,5\n", "may hold counts.*--count.*--no-counts.$"),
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


def test_the_first_hectare_of_bci(census_file):
    census = read_census(census_file("bci_plot_by_species.csv"), only={"site": 1})
    assert (census.S, census.N) == (93, 448)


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
