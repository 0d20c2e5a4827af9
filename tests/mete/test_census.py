import numpy as np
import pandas as pd
import pytest

import igeom as ig
from igeom.mete import CensusError, read_census
from igeom.mete.census import tables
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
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
