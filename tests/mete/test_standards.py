"""Darwin Core and ForestGEO. The headings are those formats' own; the rows are made up."""

import io

import numpy as np
import pandas as pd
import pytest

from igeom.mete import CensusError, read_census

OCCURRENCES = """scientificName,organismQuantity,organismQuantityType
Alpha one,30,individuals
Alpha one,4,individuals
Beta two,12,individuals
Gamma three,1,individuals
"""
BOTH_COUNTS = """occurrenceID,dwc:scientificName,genus,specificEpithet,taxonRank,individualCount,\
organismQuantity,organismQuantityType,occurrenceStatus
1,Alpha one L.,Alpha,one,species,30,,,present
2,Alpha one L.,Alpha,one,species,,4,Individuals,PRESENT
3,Beta two,Beta,two,species,12,0.5,% biomass,detected
4,Gamma,Gamma,,genus,1,1.0,individuals,present
5,Delta four,Delta,four,species,1,,,absent
6,Delta four,Delta,four,species,,r,Braun-Blanquet Scale,notDetected
"""
FULL_TABLE = """PlotID,TreeID,StemID,Genus,SpeciesName,Mnemonic,SpeciesID,CensusID,\
PlotCensusNumber,DBH,HighHOM,Status
1,1,1,Alpha,minor,ALPMIN,7,11,1,30,1,alive
1,1,2,Alpha,minor,ALPMIN,7,11,1,40,1,alive
1,2,3,Beta,minor,BETMIN,8,11,1,10,1,alive
1,3,4,Beta,major,BETMAJ,9,11,1,20,1,alive
1,1,1,Alpha,minor,ALPMIN,7,12,2,NULL,1,stem dead
1,1,2,Alpha,minor,ALPMIN,7,12,2,70,0,alive
1,1,2,Alpha,minor,ALPMIN,7,12,2,60,1,alive
1,2,3,Beta,minor,BETMIN,8,12,2,20,1,alive
1,3,4,Beta,major,BETMAJ,9,12,2,20,1,dead
"""
TREE_TABLE = """treeID,stemID,tag,sp,quadrat,gx,gy,CensusID,dbh,DFstatus,nostems,status
1,1,001,alpmin,0101,1.5,2.5,3,10,alive,2,A
2,3,002,alpmin,0101,3.2,7.1,3,20,alive,1,A
3,4,003,betmin,0101,9.9,0.4,3,NA,stem dead,1,A
4,5,004,betmaj,0102,4.4,6.6,3,50,dead,0,D
5,6,005,betmaj,0102,8.1,3.3,NA,NA,prior,NA,P
6,7,006,betmaj,0102,2.7,5.9,3,NA,missing,NA,M
"""


@pytest.fixture(params=["file", "frame"])
def read(request, tmp_path):
    def read(text, **options):
        (path := tmp_path / "census.csv").write_text(text)
        source = path if request.param == "file" else pd.read_csv(io.StringIO(text))
        return read_census(source, **options)

    return read


def state(census):
    return census.S, census.N, census.E and round(census.E, 9)


def test_occurrences(read):
    assert state(read(OCCURRENCES)) == (3, 47, None)
    census = read(BOTH_COUNTS)
    assert (state(census), census.left_out) == ((3, 47, None), {"an absence": 2})
    assert "Rows not identified to species: 1." in census.notes[0]
    assert state(read(BOTH_COUNTS, only={"taxonRank": "species"})) == (2, 46, None)
    mixed = OCCURRENCES + "Delta four,0.5,% cover\n"
    assert read(mixed, only={"organismQuantityType": "individuals"}).N == 47
    assert read(OCCURRENCES.replace("individuals", "adults"), count="organismQuantity").N == 47


@pytest.mark.parametrize(
    "kind", ["% cover", "%biomass", "individuals per m2", "individuals (per m2)", "DNA reads", ""]
)
def test_a_quantity_of_something_else_is_refused(read, kind):
    with pytest.raises(CensusError, match=r"not known to count individuals.*--count"):
        read(OCCURRENCES.replace("12,individuals", f"12,{kind}"))


def test_a_full_table_has_each_tree_once_in_each_census(read):
    census = read(FULL_TABLE, by="PlotCensusNumber", stems="sum")
    assert census.species == ["Alpha minor", "Beta minor", "Beta major"]
    rows = census.records
    assert list(np.bincount(rows.groups)) == [3, 2]
    assert list(np.bincount(rows.groups, rows.rates)) == [9 + 16 + 1 + 4, 36 + 4]
    reasons = "no living stem", "a lower measurement", "a larger stem on the same tree"
    assert census.left_out == dict(zip(reasons, [2, 1, 1], strict=True))
    first = {"only": {"PlotCensusNumber": 1}}
    assert state(read(FULL_TABLE, **first, stems="largest")) == (3, 3, 16 + 1 + 4)
    assert state(read(FULL_TABLE, **first, stems="each")) == (3, 4, 30)
    assert state(read(FULL_TABLE, **first, stems="sum", sizes=False)) == (3, 3, None)
    assert state(read(FULL_TABLE, only={"CensusID": 12})) == (2, 2, 9 + 1)


def test_names_that_share_a_binomial_get_a_note(read):
    rows = '"Parus major Linnaeus, 1758"\nParus major major\nParus sp. 1\nParus sp. 2\n'
    (note,) = read("scientificName\n" + rows).notes
    assert "'Parus major Linnaeus, 1758', 'Parus major major'. To join" in note


def test_a_tree_table(read):
    census = read(TREE_TABLE)
    assert (state(census), census.left_out) == ((1, 2, 5), {"no living stem": 3, "no size": 1})
    assert state(read(TREE_TABLE, sizes=False)) == (2, 3, None)


def test_tags_may_start_again_in_each_plot_or_be_absent(read):
    assert read("plot,tag,sp,dbh\nA,1,a,1\nB,1,a,2\nB,,a,2\nB,,b,3\n").N == 4


def test_outside_a_forest_a_status_or_a_tag_decides_nothing(read):
    census = read("tag,species,status,mass\n7,a,M,1\n7,a,D,1\n8,b,dead,1\n")
    assert (census.N, census.passed_over) == (3, ["tag", "status"])


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (FULL_TABLE, {}, "--by 'PlotCensusNumber'"),
        (FULL_TABLE, {"by": "CensusID"}, "--stems sum"),
        (FULL_TABLE, {"only": {"CensusID": 5}}, "never '5'. Found '11', '12'"),
        (FULL_TABLE, {"by": "CensusID", "stems": "sum", "ignore": "HighHOM"}, "the same stem"),
        ("tag,sp,dbh,year\n1,a,10,2000\n1,a,12,2005\n", {}, "--by"),
        ("tag,sp,dbh\n1,a,10\n1,b,12\n", {"stems": "sum"}, "for another species"),
        ("sp,dbh\na,10\n", {"stems": "sum"}, "identifies trees"),
        ("sp,dbh,status\na,10,LI\nb,20,DS\n", {}, "alive or dead.*--only 'status=...'"),
        ("sp,dbh,dead\na,10,TRUE\nb,20,FALSE\n", {}, "alive or dead"),
        ("sp,dbh1,dbh2,status1,status2\na,1,2,A,A\nb,3,3,A,D\n", {"dbh": "dbh2"}, "'status2=...'"),
        ("scientificName,organismQuantity\na,3\n", {}, "--count"),
        ("scientificName,individualCount\na,\n", {}, "--no-counts"),
        (BOTH_COUNTS.replace("1,1.0", "1,2"), {}, "'organismQuantity' differs"),
    ],
)
def test_questions_name_their_option(read, text, options, words):
    with pytest.raises(CensusError, match=words):
        read(text, **options)


def test_a_lone_column_of_whole_numbers_is_asked_about():
    frame = pd.DataFrame({"species": ["a", "a", "b", "c"], "Anzahl": [5, 2, 1, 9]})
    with pytest.raises(CensusError, match=r"'Anzahl' may hold counts.*--count"):
        read_census(frame)
    assert read_census(frame, count="Anzahl").N == 17
    assert read_census(frame, counts=False).N == 4
