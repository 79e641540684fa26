"""The first rows of a dataset's files. As a program, it reads them for the pickled `Source` on standard input."""

import pickle
import sys
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

from evaldsl.core.errors import EvaldslError
from evaldsl.data.formats.documents import first_headers
from evaldsl.data.source import DatasetPart, Source
from evaldsl.data.table import dataset_parts

_ROWS = 1000

Heads: TypeAlias = list[DatasetPart] | EvaldslError


def read_heads(source: Source) -> Heads:
    try:
        return list(map(_head, dataset_parts(source)))
    except EvaldslError as error:
        return error


def _head(part: DatasetPart) -> DatasetPart:
    records = list(islice(part.records(), _ROWS))
    if part.complete or len(records) == _ROWS or not part.headers:  # a joined file has neither rows nor headers
        return replace(part, records=records.__iter__)
    return replace(part, headers=first_headers(iter(records)), complete=True, records=records.__iter__)


if __name__ == "__main__":
    pickle.dump(read_heads(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
