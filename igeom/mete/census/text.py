"""From the bytes of a text file to its rows."""

import csv
import io
import re
from collections.abc import Iterator

from igeom.mete.census.errors import CensusError, quoted

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_STRAY_NULS = 5  # among the first 100 characters; more belong to a wider encoding
_OTHER_ENCODING = "Name its encoding with --encoding, such as cp1250, cp932 or utf-16-le."


def decode(data: bytes, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    """The text, and a note if its encoding had to be assumed."""
    from charset_normalizer import from_bytes

    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), ()
        except (LookupError, UnicodeError) as error:
            why = f"The file cannot be read with --encoding {quoted(encoding)}: {quoted(error)}."
            raise CensusError(why) from None
    # Given no sample to judge the letters by, it takes UTF-8 whenever the bytes are valid as that.
    match = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or str(match)[:100].count("\0") > _STRAY_NULS:
        raise CensusError(
            "The file is not text in UTF-8, in UTF-16 with a byte-order mark, or in Windows-1252. "
            + _OTHER_ENCODING
        )
    note = f"The file was read as Windows-1252. Do its letters look wrong? {_OTHER_ENCODING}"
    return str(match), (note,) * (match.encoding == "cp1252")


def records(data: bytes, separator: str, strict: bool) -> Iterator[list[str]]:
    """The rows of UTF-8 `data`."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    csv.field_size_limit(max(len(data), csv.field_size_limit()))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, row in enumerate(reader, 1):  # noqa: B007
            yield row
    except csv.Error as error:
        if strict:
            raise CensusError(f"Row {number + 1} has a stray quotation mark ({error}).") from None


def escape_stray_quotes(text: str, separator: str) -> str:
    """Quote each cell that begins with a quotation mark which opens nothing, so that it stays text.

    That is a ditto mark; or, between tabs, where many programs never quote, any mark that would
    not be closed or would swallow the next row.
    """
    if '"' not in text:
        return text
    end = rf"[{separator}\r\n]"
    spans_rows = rf'(?=[^"{separator}]*+[{separator}])(?=[^"\r\n]*+[\r\n])'
    if separator == "\t":
        stray, not_opened = r'"[^\t\r\n]*+', rf"\t|{spans_rows}"
    else:
        stray = rf'"(?= *{end})'
        not_opened = rf'(?= *{end}){spans_rows}[^"]*+(?<=[{separator}\r\n ])"'
    sound = rf' *+(?:"(?!{not_opened})[^"]*+(?:""[^"]*+)*"|(?!")[^{separator}\r\n]*+){end}'
    return re.sub(
        rf"(?:{sound}){{1,1000}}| *+({stray})",
        lambda match: '"' + match[1].replace('"', '""') + '"' if match[1] else match[0],
        text + "\n",
    )
