"""One pass over a CSV file's bytes, which spares several over its cells."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from densitas.numerics.threads import chunks, parallel_map

_BLOCK, _BLOCKS_A_TASK = 1 << 19, 8


class Census(NamedTuple):
    """`has_padding` says that some cell may start with a 0 and go on with a digit.

    Without `has_long_lines`, no line is longer than two blocks.
    """

    separators: int
    has_quotes: bool
    has_returns: bool
    has_padding: bool
    has_long_lines: bool

    @classmethod
    def of(cls, block: bytes, separator: str, size: int | None = None) -> "Census":
        """Bytes past `size` only complete a cell's start."""
        codes, mark = np.frombuffer(block, np.uint8), ord(separator)
        opens = codes[:-2] <= ord(",")  # as are a line's end, a tab, a space and a quote
        if mark > ord(","):
            opens |= codes[:-2] == mark
        opens &= codes[1:-1] == ord("0")
        opens &= codes[2:] - ord("0") < 10
        separators, is_long = int(np.count_nonzero(codes[:size] == mark)), len(block) > 2 * _BLOCK or b"\n" not in block
        return cls(separators, b'"' in block, b"\r" in block, bool(opens.any()), is_long)

    @classmethod
    def of_file(cls, path: Path, skipped_lines: int, separator: str) -> "Census":
        with path.open("rb") as file:
            starts = range(sum(len(file.readline()) for _ in range(skipped_lines)), path.stat().st_size, _BLOCK)

        def of_some(part: slice) -> list[Census]:
            found = []
            with path.open("rb", buffering=0) as file:
                for start in starts[part]:
                    file.seek(start)
                    found.append(cls.of(file.read(_BLOCK + 2), separator, _BLOCK))
            return found

        blocks = [census for found in parallel_map(of_some, chunks(len(starts), _BLOCKS_A_TASK)) for census in found]
        separators, *marks = np.array(blocks, int).reshape(-1, len(cls._fields)).sum(0).tolist()
        return cls(separators, *map(bool, marks))
