"""Label files."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

INDEXED = re.compile(r"([0-9]+)[:\s]+(.+)")


def read_label_file(file_path: str | os.PathLike[str]) -> dict[int, str]:
    """The name of each class. A line's index is the number before a colon or a space, or else its position from 0."""
    content = Path(file_path).read_bytes()
    text = content.decode("utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    labels = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text.rstrip()) if text.strip() else []):
        match = INDEXED.fullmatch(line.strip())
        if match:
            labels[int(match[1])] = match[2]
        else:
            # An empty line must not blank a label that has this number as its index.
            labels[number] = line.strip() or labels.get(number, "")
    return labels
