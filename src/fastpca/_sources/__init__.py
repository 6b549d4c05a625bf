"""Where rows come from. Sources read blocks and do no arithmetic, and import no library that the user has not."""

from fastpca._sources.base import Source
from fastpca._sources.labels import check_aligned
from fastpca._sources.recognize import as_source, as_table_or_source, names_of, read_whole, source_of, unframed
from fastpca._sources.sparse import is_sparse
from fastpca._sources.stream import is_stream

__all__ = [
    "Source",
    "as_source",
    "as_table_or_source",
    "check_aligned",
    "is_sparse",
    "is_stream",
    "names_of",
    "read_whole",
    "source_of",
    "unframed",
]
