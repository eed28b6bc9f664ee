"""Read a table file, as people save them, into a header and rows of text; and write one."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
lazy from zipfile import BadZipFile

import pandas as pd
lazy from charset_normalizer import from_bytes

from hmwidgets.errors import InputError

MOST_BYTES = 1_000_000_000
_HEADER_WITHIN = 50
_FORMULA = re.compile(r"'*[=+\-@]")


class Grid(NamedTuple):
    """A table's text. ``lines`` has each row's line number in the file."""

    header: list[str]
    rows: list[list[str]]
    lines: list[int]


def as_text(cell: str) -> str:
    """Mark a cell that a spreadsheet would take for a formula, as spreadsheets do themselves."""
    return "'" + cell if _FORMULA.match(cell) else cell


def unmarked(cell: str) -> str:
    """Undo ``as_text``."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _header_index(lines: Sequence[str], expected: Sequence[str]) -> int:
    """Return the line that holds most of the expected names: below a title that holds them too."""
    names = [re.escape(name) for name in sorted(expected[:300], key=len, reverse=True)]
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(names) or '(?!)'})(?!\w)", re.IGNORECASE)
    # A name such as "1" or "e" would also be found among the numbers.
    wordy = [line if re.search(r"[^\d\s,;|.eEdD+-]", line) else "" for line in lines]
    counts = [len({found.lower() for found in pattern.findall(line)}) for line in wordy]
    if not any(counts):
        return next(k for k, line in enumerate(lines) if line.strip(" \t\r\n,;"))
    best = [k for k, count in enumerate(counts) if count == max(counts)]
    widths = [len(re.findall(r"[,;\t|]", lines[k])) for k in best]
    return next(k for k, width in zip(best, widths, strict=True) if width == max(widths))


def _text_rows(path: Path, expected: Sequence[str]) -> list[tuple[int, list[str]]]:
    decoded = from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, or as .xlsx.")
    lines = io.StringIO(text, newline=None).readlines()
    if not any(line.strip(" \t\n,;") for line in lines[:_HEADER_WITHIN]):
        return []
    start = _header_index(lines[:_HEADER_WITHIN], expected)
    lines[start] = lines[start].removeprefix("#")
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|", " "]
    # Names that are quoted or known are blanked, so that the separators inside them do not count.
    known = [re.escape(name) for name in expected if re.search("[,;|]", name)]
    header = re.sub("|".join(['"[^"]*"', "'", *known]), "_", lines[start]).strip(" \n")
    separator = sniffer.sniff(header + " _", "".join(sniffer.preferred)).delimiter
    if header in expected:
        separator = ";"
    body = [line.strip() + "\n" for line in lines[start:]] if separator == " " else lines[start:]
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=False)
    return [(start + reader.line_num, row) for row in reader]


def _sheet_rows(path: Path, expected: Sequence[str]) -> list[tuple[int, list[str]]]:
    """Return the rows of the one sheet that holds most of the expected names."""
    wanted, found = {name.lower() for name in expected}, {}
    for name, sheet in pd.read_excel(path, None, header=None, dtype=str, na_filter=False).items():
        rows = sheet.fillna("#VALUE!").to_numpy().tolist()  # only a failed formula is NaN here
        if any(map(any, rows)):
            start = _header_index([",".join(filter(None, r)) for r in rows[:50]], expected)
            count = len(wanted & {cell.strip().lower() for cell in rows[start]})
            found[name] = count, list(enumerate(rows, 1))[start:]
    best = [name for name in found if found[name][0] == max(n for n, _ in found.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several sheets that could be meant: {best}. Keep only one.")
    return found[best[0]][1] if best else []


def read_grid(path: Path, expected: Sequence[str]) -> Grid:
    """Read the table whose header holds the ``expected`` names, less empty rows and comments."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of 1 GB. Split it into several files.")
        is_sheet = path.suffix.lower() in (".xlsx", ".xlsm")
        numbered = (_sheet_rows if is_sheet else _text_rows)(path, expected)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError:
        raise
    except (csv.Error, BadZipFile, ValueError) as error:
        raise InputError(f"Cannot read {path} as a table: {error}") from error
    if not numbered:
        raise InputError(f"{path} is empty. It needs a header row, and data below it.")
    (_, header), *rest = numbered
    kept = [
        (line, row)
        for line, row in rest
        if any(map(str.strip, row))
        and row != header
        and not (row[0].startswith("# ") or (row[0].startswith("#") and len(row) == 1))
    ]
    names = [unmarked(cell.strip()) for cell in header]
    return Grid(names, [row for _, row in kept], [line for line, _ in kept])


def to_csv(table: pd.DataFrame) -> str:
    """Return CSV text in which no name can be taken for a formula."""
    safe = table.rename(columns=lambda name: as_text(str(name)))
    for name in safe.select_dtypes(["object", "string"]):
        safe[name] = safe[name].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, lineterminator="\n")
