import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import igeom as ig
from igeom.mete import CensusError, read_census
from igeom.mete.census import tables, text
from tests.support import close

CLEAN = "species,count,mass\nÉrable rouge,3,1.5\nChêne,1,24\nÉrable rouge,2,0.75\nPin,1200,6\n"
ENERGY = 3 * 2**0.75 + 32**0.75 + 2 + 1200 * 8**0.75
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "census.csv").write_bytes(text.encode(encoding))
        return read_census(tmp_path / "census.csv", **options)

    return read


def assert_clean(census):
    assert (census.S, census.N, census.species) == (3, 1206, ["Érable rouge", "Chêne", "Pin"])
    close(census.E, ENERGY)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", ",\r"),
        "Species\nPlot 7, May 2020;;\n\n" + EUROPEAN.replace("\nPin", "\n;;\n \nPin"),
        CLEAN.replace("species,count,mass", " Taxon ,ABUNDANCE,Weight (g)"),
        CLEAN.replace("Érable rouge,2", " érable \xa0rouge , 2.0"),
        CLEAN.replace("Pin,", "species,count,mass\nPin,") + "Total,1206,32.25\n",
    ],
)
def test_saved_any_way_it_gives_the_same_census(read, text, encoding):
    assert_clean(read(text, encoding))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Łoś", "cp1250"), ("杉", "cp932"), ("Дуб", "cp1251"), ("é", "utf-16-le")],
)
def test_other_encodings_are_named(tmp_path, name, encoding):
    (path := tmp_path / "a.csv").write_bytes(f"sp,count\n{name},2\nb,3\n".encode(encoding))
    assert read_census(path, encoding=encoding).species == [name, "b"]
    try:
        said = " ".join(read_census(path).notes)
    except CensusError as error:
        said = str(error)
    assert "--encoding" in said
    for wrong in "utf-8", "klingon":
        with pytest.raises(CensusError, match="cannot be read with --encoding"):
            read_census(path, encoding=wrong)


@given(st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=8))
@example("杉")
@example("sp,count\nπ,3\nb,4\n")
@example("\u200bsp\n# coding: cp1252\nљ")
def test_valid_utf8_is_never_misread(content):
    assert text.decode(content.encode(), None) == (content.removeprefix("\ufeff"), ())


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize(
    "rows",
    [
        ["sp|count|notes", "a|1|wet", 'b|2|"', 'c|4|"', "d|8|"],
        ["sp|count|notes", "a|1|wet", 'b|2|"', 'c|4|"dry"', 'd|8|"'],
        ["sp|notes|count", "a|wet|1", 'b| "|2', 'c|6" tall|4', "d||8"],
        ["sp|count|notes", 'a|1|"two\nlines"', 'b|2|"a|b"', 'c|4|""""', 'd|8|"\nnew\n"'],
        ["sp|count|notes", "a|1|" + "x" * 200_000, "b|2|", "c|4|", "d|8|"],
    ],
)
def test_notes_swallow_no_row(read, rows, separator):
    assert list(read("\n".join(rows).replace("|", separator)).abundances) == [1, 2, 4, 8]


def test_between_tabs_a_quotation_mark_need_not_be_closed(read):
    assert read('sp\tnotes\tmore\na\t"big\t\nb\t5"\t"A" site\nc\t"\t"\n').N == 3


@given(st.lists(st.text('ab ",;\n', max_size=6), min_size=1, max_size=4), st.sampled_from(",;"))
def test_what_the_csv_module_writes_is_read_back(notes, separator):
    rows, written = [["x", f"a{note}"] for note in notes], io.StringIO()
    csv.writer(written, delimiter=separator).writerows(rows)
    data = text.escape_stray_quotes(written.getvalue(), separator).encode()
    assert list(filter(None, text.records(data, separator, strict=True))) == rows


def test_typed_numbers_are_not_read_from_text():
    frame = pd.DataFrame({"species": list("abc"), "count": [1.333, 2.667, 10.333]})
    for decimal in None, ",":
        with pytest.raises(CensusError, match=r"holds '1\.333', but a count must be a whole"):
            read_census(frame, decimal=decimal)
    masses = pd.DataFrame({"species": list("abcd"), "mass": [1.125, 7, 20, "3,5"]})
    close(read_census(masses, exponent=1).E, 31.625 / 1.125)


@pytest.mark.parametrize("code", ["-2", -2, -2.0, "9999", "?"])
def test_a_code_for_a_missing_size(read, code):
    census = read(f"species,dbh\na,10\na,20\nb,30\nc,{code}\n", missing=[code])
    assert (census.N, census.E, census.left_out) == (3, 14, {"no size": 1})


def test_a_code_spares_the_numbers_that_it_was_not_meant_for(read):
    assert read("sp,count,dbh\na,99,1\nb,1,99\n", missing=99).N == 99
    assert read("sp,dbh\n1,99\n2,33\n99,5\n", missing=99).E == 10


def test_genus_beside_epithet(read):
    three = ["Alpha minor", "Beta minor", "Beta major"]
    assert read("genus,species,count\nAlpha,minor,5\nBeta,minor,2\nBeta,major,9\n").species == three
    assert (
        read("Genus,species,p,q\nAlpha,minor,5,0\nBeta,minor,2,1\nBeta,major,0,9\n").species
        == three
    )
    whole = "genus,species\nAlpha,Alpha minor\nBeta,Beta minor\nBeta,Beta major\nBeta,\n"
    assert read(whole, by="genus").species == three
    assert read("genus,specificEpithet\nPica,pica\nBeta,sp.\nAlpha,sp.\n").species[0] == "Pica pica"
    assert read("sp,genus,species\nAM,Alpha,minor\nBM,Beta,minor\n").species == ["AM", "BM"]


def test_workbooks_and_data_frames(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    frame = pd.read_csv(tmp_path / "a.csv")
    assert_clean(read_census(frame))
    assert_clean(read_census(frame.set_index("species")))
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="2020", startrow=3)
    assert_clean(read_census(path))
    with pd.ExcelWriter(path, mode="a") as book:
        frame[:2].to_excel(book, sheet_name="2021")
    assert read_census(path, sheet="2021").N == 4
    with pytest.raises(CensusError, match="--sheet"):
        read_census(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(CensusError, match="not a readable"):
        read_census(path)
    with pytest.raises(CensusError, match="row 1, column 'count'"):
        read_census(frame.assign(count=[1, -1, np.nan, 2]))


def test_rows_left_out_are_counted_and_do_not_set_the_unit(read):
    census = read(CLEAN + "Orme,0,0.01\n,4,0.01\nOrme,2,\nOrme,2,NA\nOrme,,1\nOrme,1,0\n")
    assert_clean(census)
    reasons = {"zero count": 1, "no species": 1, "no size": 2, "no count": 1, "zero size": 1}
    assert census.left_out == reasons


def test_zeros_are_not_species_and_no_energy_is_invented(read):
    census = read("sp,count,mass\na,0,\nb,0,\nc,1,\nd,2,\ne,10,\n")
    assert (census.S, census.N, census.E) == (3, 13, None)
    close(census.fit().beta, -0.019901046042, 1e-10)


def test_rates(read):
    assert read("sp,dbh\na,2\na,4\nb,6\n").E == 1 + 4 + 9
    assert read("sp,rate\na,2\na,4\nb,6\n").E == 1 + 2 + 3
    assert (
        read("kind,n,w,dbh\na,2,3,1\nb,1,27,1\n", species="Kind", count="n", mass="w", exponent=2).E
        == 83
    )


def test_na_is_a_species_unless_the_file_uses_it_for_blanks(read):
    assert read("sp,count\nNA,2\nDM,3\n").S == 2
    assert read("sp,count\nNA,2\nDM,3\n", missing=["NA"]).S == 1
    assert read('"sp","count"\nNA,2\n"DM",3\n').S == 1
    assert read('"sp","count"\n"NA",2\n"DM",3\n').S == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Title\n\nsp,count\na,1\n\nb,-2\n", "row 6, column 'count' holds '-2', which is negative"),
        ("sp,mass\na,1\nb,\x1b[31mheavy\n", r"row 3.*not a number"),
        ("sp,mass\na,1\nb,inf\n", "row 3"),
        ("sp,count\na,1.5\n", "whole number"),
        ("sp,count\na,1.333\nb,7\nc,20\n", "whole number"),
        ("sp\tcount\na\t1.333\nb\t7\n", "whole number.*--decimal"),
        ("sp;count\na;1,333\nb;7\n", "could be 1333 or 1.333"),
        ('sp,mass\na,1.125\nb,"3,5"\n', "could be 1.125 or 1125"),
        ("sp,count\na,12¹\nb,10³\nc,2\n", "'12¹', which is not a number"),
        ("sp,count\na,1½\n", "not a number"),
        ("sp,dbh\na,10\nc,-2\n", "negative.*--missing"),
        ("sp,diameter\na,10\n", "'diameter' may hold the sizes.*--dbh"),
        ("sp,dbh1,dbh2\na,10,12\nb,20,21\n", "'dbh1' may hold the sizes"),
        ("sp,count,dryWeight_mg\na,1,10\n", "may hold the sizes"),
        ("sp,No. of individuals\na,3\n", "may hold counts"),
        ('sp\tcount\na\t1\n"\t2\n"\t3\n', "row 3.*ditto"),
        ("sp,count\n#REF!,1\n", "spreadsheet's error"),
        ("genus,species\nAlpha,minor\n,minor\n", "row 3.*no genus"),
        ("sp,mass\na,1,5\n", "Row 2 has more cells"),
        ('sp,count\n"a,1\nb,2\n', "Row 2 has a stray quotation mark"),
        ("sp\tmass\na\t1,250\nb\t12\n", "could be 1250 or 1.25"),
        ("sp,mass,dbh\na,1,2\n", "Several columns"),
        ("sp,taxon\na,Bird\nb,Bird\n", "--species"),
        ("sp,n\na,3\n", "may hold counts"),
        ("name,count\na,1\n", "Found 'name', 'count'"),
        ("sp,count\n", "no rows"),
        ("sp,count\na,0\n", "1 with zero count"),
        ("", "empty"),
    ],
)
def test_errors_name_the_cause(read, text, words):
    with pytest.raises(CensusError, match=words) as error:
        read(text)
    assert str(error.value).isprintable()


def test_the_size_limit(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(ig.DomainError, match="limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("name", "S", "N", "E"),
    [
        ("arth.csv", 76, 547, 15868.261816),
        ("anbo.csv", 24, 2445, None),
        ("anbo_macroeco.csv", 24, 2445, None),
        ("bci_counts.csv", 225, 21457, None),
        ("portal_surveys_1990_2002.csv", 23, 17097, 80726.546316),
    ],
)
def test_real_censuses(census_file, name, S, N, E):
    census = read_census(census_file(name))
    assert (census.S, census.N, census.E) == (S, N, E and pytest.approx(E, rel=1e-10))
