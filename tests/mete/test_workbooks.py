import zipfile

import openpyxl
import pytest

from igeom.mete import CensusError, read_census
from tests.support import close

COUNTS = [["species", "count"], ["a", 1], ["b", 2]]


@pytest.fixture
def read(tmp_path):
    def read(rows, merged=(), edits=(), **options):
        """`edits` change the XML, to what a spreadsheet would have saved."""
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(draft := tmp_path / "draft.xlsx")
        with zipfile.ZipFile(draft) as old, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
            for name in old.namelist():
                part = old.read(name).decode().replace("<v />", "<v></v>")
                for edit in edits:
                    part = part.replace(*edit)
                new.writestr(name, part)
        return read_census(tmp_path / "a.xlsx", **options)

    return read


def test_a_typed_number_is_kept_beside_text(read):
    rows = [["species", "mass"], ["a", 1.125], ["b", 7], ["c", 20], ["d", "3,5"]]
    close(read(rows, exponent=1).E, 31.625 / 1.125)


def test_merged_labels_are_filled_down(read):
    rows = [["year", "species", "count"], [2020, "a", 1], [None, None, 2], [2021, "b", 4]]
    census = read(rows, ["A2:A3", "B2:B3"], by="year")
    assert (list(census.abundances), census.groups) == ([3, 4], [(2020,), (2021,)])
    tall_rows = [["species", "mass"], ["a", 1], [], ["b", 2]]
    assert read(tall_rows, ["A2:A3", "B2:B3"]).N == 2
    two_headers = [["species", "forest"], [None, "p", "q"], ["a", 1, 0], ["b", 2, 4]]
    assert read(two_headers, ["A1:A2", "B1:C1"], by="site").groups == [("p",), ("q",)]


def test_formulas_that_have_a_value_or_are_not_needed(read):
    rows = [*COUNTS, ["c", "=2*2"]]
    assert read(rows, edits=[("<v></v>", "<v>4</v>")]).N == 7
    calculated = [("<v></v>", "<v>0</v>"), ('fullCalcOnLoad="1"', "")]
    assert read(rows, edits=calculated).left_out == {"zero count": 1}
    assert read(rows, edits=[('r="B4"', 'r="B4" t="str"')]).left_out == {"no count": 1}
    assert read([*COUNTS, ["Total", "=SUM(B2:B3)"]]).N == 3
    assert read([["species", "p", "q", "Total"], ["a", 1, 0, "=B2+C2"], ["b", 2, 4, "=B3"]]).N == 7
    assert read([*COUNTS, ["#N/A", 4]], missing="#N/A").left_out == {"no species": 1}


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ([*COUNTS, ["c", "=2*2"]], {}, "row 4, column 'count'.*formula with no stored value"),
        ([*COUNTS, ["c", "=2*2"]], {"edits": [("<v></v>", "<v>0</v>")]}, "no stored value"),
        ([*COUNTS, ["=A2", 4]], {}, "no stored value"),
        ([["species", "p", "q", "r"], ["a", 1, 0, "=1"], ["b", 2, 4, "=2"]], {}, "no stored value"),
        ([*COUNTS, ["#REF!", 4]], {}, "row 4.*'#REF!', which is a spreadsheet's error"),
        ([*COUNTS, ["c", "#N/A"]], {}, "spreadsheet's error"),
        ([["plot", "Aa bb", "#REF!"], [1, 1, 0], [2, 2, 4]], {}, "spreadsheet's error"),
        ([*COUNTS, ["c"]], {"merged": ["B3:B4"]}, "row 4.*merged with the one above"),
        ([["species", "p", "q"], ["a", 1, 0, 3], ["b", 2, 4, 5]], {}, "'column 4' may be counts"),
        ([*COUNTS, ["c", 1.333]], {}, "whole number"),
    ],
)
def test_cells_without_a_sure_value_are_refused(read, rows, options, words):
    with pytest.raises(CensusError, match=words):
        read(rows, **options)
