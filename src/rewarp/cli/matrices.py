"""A matrix as people save or type it: plain text, CSV, JSON, printed by NumPy or MATLAB, OpenCV's files, or `.npy`."""

from __future__ import annotations

import codecs
import csv
import itertools
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

_SHAPES = {6: (2, 3), 9: (3, 3), 12: (3, 4), 16: (4, 4)}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OPENCV_DATA = re.compile(r"""data"?:\s*\[([^\]]*)\]|<data>([^<]*)</data>""")
_BRACKETS = re.compile(r"[\[(]([^\[\]()]*)[\])]")
_MISSING = re.compile(r"[-+]?(nan?|inf|infinity|null|none|n/a|#.*)|", re.IGNORECASE)
_MISLEADING = {
    rf"^\s*{_NUMBER.pattern} *\*\s*?$": "a common factor, which has cost MATLAB's print its digits; use writematrix",
    r"\bmatrix(3d)?\( *[-+.\d]": "SVG's or CSS's form, which goes down the columns; write each row on a line",
}


def read_matrix(given: str) -> Any:
    """From the name of a file, or from the numbers themselves."""
    try:
        if not os.path.exists(given):
            if re.search(r"[^-+\d\seE.,;\[\]()]", given):
                raise ValueError("there is no such file; give one, or the numbers, as in '1 0 20; 0 1 10'")
            return parse_matrix(given)
        if given.lower().endswith(".npy"):
            return np.load(given)
        data = Path(given).read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as from PowerShell and Excel
        return parse_matrix(re.sub("\r\n?", "\n", data.decode("utf-16" if is_wide else "utf-8-sig", "replace")))
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"--matrix {given}: {error}") from None


def parse_matrix(text: str) -> Any:
    if "\0" in text:
        raise ValueError("it is not UTF-8 text; save it as that, or as .npy")
    # Comments go, but not a spreadsheet's #N/A or percentages, which must be reported.
    text = re.sub(r"(#(?![A-Z]+[/!?])|(?<!\d)%|//).*", "", text.replace("\N{MINUS SIGN}", "-"))
    for pattern, fault in _MISLEADING.items():
        if found := re.search(pattern, text, re.MULTILINE):
            raise ValueError(f"line {len(text[: found.end()].splitlines())} has {fault}")
    if stored := _OPENCV_DATA.findall(text):
        if len(stored) > 1:
            raise ValueError(f"it holds {len(stored)} matrices; keep one")
        return _shaped(_table([" ".join("".join(stored[0]).split())]))
    return _shaped(_table(_lines(text)))


def _lines(text: str) -> list[str]:
    """One for each row, among titles and empty ones."""
    text = re.sub(r"np\.\w+\(([^\[\]()]*)\)", r"\1", text)
    found = [match for match in _BRACKETS.finditer(text) if _is_row(match[1])]
    groups = [match[1] for match in found]
    if len(groups) > 1:
        if re.search("[:=]", text[found[0].end() : found[-1].start()]):
            raise ValueError("it has several named lists of numbers; keep only the matrix")
        return [" ".join(group.split()) for group in groups]
    if groups and ";" not in groups[0] and max(len(_NUMBER.findall(line)) for line in groups[0].splitlines()) == 1:
        return [" ".join(groups[0].split())]  # a flat list, indented
    if groups:
        return re.split(r"[;\n]", groups[0])
    lines = text.strip().splitlines()
    if len(lines) == 1 and all(len(_NUMBER.findall(row)) > 2 for row in lines[0].strip(";").split(";")):
        return lines[0].split(";")
    return text.splitlines()


def _is_row(bracketed: str) -> bool:
    """A row with a fault in it counts too: without it, a 3x3 matrix would pass for a 2x3 one."""
    cells = re.split(r"[\s,;]+", bracketed.strip())
    return len(cells) > 2 and "x" not in cells and not _is_text([cell.strip("\"'") for cell in cells])


def _table(lines: list[str]) -> list[list[float]]:
    filled = [line for line in lines if re.match(r"""\W*(\d|["']?\w+["']?\W+\d+\W+\d)""", line)]
    inner = [line.strip().strip(";,|") for line in filled]
    delimiter = next((mark for mark in ";\t|" if inner and mark in inner[-1]), None)
    delimiter = delimiter or (" " if any(re.search(r"""[\d."] +[-+."]*\d""", line) for line in inner[-2:]) else ",")
    rows = [(number, _cells(line, delimiter)) for number, line in enumerate(lines, 1)]
    rows = [(number, cells) for number, cells in rows if any(cells)]
    _check_commas([(number, cell) for number, cells in rows for cell in cells])
    rows = _without_labels(rows)
    for number, cells in rows:
        if wrong := [cell for cell in cells if _number(cell) is None]:
            raise ValueError(f"line {number} has {wrong[0]!r}, which is no finite number; write it like -1234.5")
    return [[_number(cell) or 0.0 for cell in cells] for _, cells in rows]


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else re.sub(r"\t+", "\t", line)
    cells = [cell.strip().strip("';,") for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell.replace(",", ".")) else None


def _check_commas(cells: list[tuple[int, str]]) -> None:
    """A comma within a number is a decimal one, unless it could as well group thousands."""
    numbers = [(number, cell) for number, cell in cells if _number(cell) is not None]
    commas = [(number, cell) for number, cell in numbers if "," in cell]
    could_group = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for _, cell in commas)
    if commas and (could_group or any("." in cell for _, cell in numbers)):
        number, cell = commas[0]
        raise ValueError(f"line {number} has {cell!r}, whose comma is ambiguous; write every number like -1234.5")


def _without_labels(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Drop titles, notes, the names or numbers of columns and rows, and an empty first column."""
    rows = list(itertools.dropwhile(lambda row: _is_text(row[1]), rows))
    while len(rows) > 1 and _is_text(rows[-1][1]) and len(rows[-1][1]) != len(rows[0][1]):
        rows.pop()
    while rows and all(_number(cells[0]) is None for _, cells in rows):
        rows = [(number, cells[1:]) for number, cells in rows if len(cells) > 1]
    while rows and all(_is_text(cells[-1:]) for _, cells in rows):
        rows = [(number, cells[:-1]) for number, cells in rows if len(cells) > 1]
    if len(rows) < 3:
        return rows
    (number, head), body = rows[0], rows[1:]
    names = [cell for cell in head if cell]
    if names not in (_counting(0, len(names)), _counting(1, len(names))):
        return rows
    firsts = [cells[0] for _, cells in body]
    if len(names) == len(body[0][1]) - 1 and firsts in (_counting(0, len(body)), _counting(1, len(body))):
        return [(number, cells[1:]) for number, cells in body]
    if names[0] == "0" and (len(body), len(names)) in _SHAPES.values():
        if len(rows) > len(names):
            return body
        raise ValueError(f"line {number} could number the columns; if so delete it, and otherwise write its 0 as 0.0")
    return rows


def _is_text(cells: list[str]) -> bool:
    """Whether it is mostly words. Those that stand for a missing number are not."""
    words = sum(_number(cell) is None and not _MISSING.fullmatch(cell) for cell in cells)
    return words > 0 and 2 * words >= sum(map(bool, cells))


def _counting(first: int, count: int) -> list[str]:
    return [str(first + step) for step in range(count)]


def _shaped(rows: list[list[float]]) -> Any:
    lengths = [len(row) for row in rows]
    if len(rows) == 1 and lengths[0] in _SHAPES:
        return np.reshape(rows, _SHAPES[lengths[0]])
    if len(set(lengths)) == 1 and (len(rows), lengths[0]) in _SHAPES.values():
        return np.array(rows)
    found = f"its rows have {', '.join(map(str, lengths[:8]))} numbers" if rows else "it has no numbers"
    raise ValueError(f"{found}, but a matrix is 2x3 or 3x3 (3x4 or 4x4 for volumes); write each row on a line")
