"""An index's file, which is an SQLite database. Each change is one transaction.

A connection lasts for one transaction. So threads and forked processes share nothing, and a file
that was replaced is seen at once. Python's own `open` never touches the file, since closing it
would drop the locks that SQLite holds in other threads.
"""

import contextlib
import dataclasses
import json
import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError, StorageError, UnknownId
from npsim.indexing.corpus import Corpus
from npsim.indexing.header import Header
from npsim.model.model import Model
from npsim.nn.inference import Embedded
from npsim.runtime.files import PathLike, check_writable, replacing
from npsim.tables.table import key_of, plain_value
from npsim.tables.texts import Records

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"npsi")
WAIT_SECONDS = 120  # It waits so long for another process's transaction.
LOGGED_CHANGES = 10_000  # A reader that has missed more than these reads all the rows again.
BLOCK = 4096

TABLES = {
    "about": "record TEXT",
    # `cells` is a JSON list. `vector` has each member's float32s, and then the mean of the columns.
    "rows": "place INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB UNIQUE, cells BLOB, vector BLOB, "
    "checksum INTEGER",
    # `stamp` is random, and tells this file's history from another's. `removed` lists places.
    "changes": "number INTEGER PRIMARY KEY, stamp INTEGER, removed TEXT",
}
_as_json = json.JSONEncoder(ensure_ascii=False, default=lambda cell: _storable(cell)).encode


class Damaged(StorageError):
    pass


class Version(NamedTuple):
    number: int
    stamp: int


def is_database(path: PathLike) -> bool:
    """Whether a file is an index of this form, though it may be damaged."""
    if not os.path.isfile(path):
        return False
    try:
        with contextlib.closing(_connect(path, "rw")) as connection:
            return connection.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,)
    except sqlite3.Error as error:
        return error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CANTOPEN")


def _connect(path: PathLike, mode: str) -> sqlite3.Connection:
    address = f"{Path(path).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(address, timeout=WAIT_SECONDS, isolation_level=None, uri=True)


@contextlib.contextmanager
def transaction(path: PathLike, writes: bool = False, is_new: bool = False) -> Iterator[Database]:
    """Commit if the block succeeds. Whatever it finds wrong with the contents is damage."""
    try:
        with contextlib.closing(_connect(path, "rwc" if is_new else "rw")) as connection:
            if is_new:  # Small pages would each waste the room of most of a row.
                connection.executescript("PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL")
            if writes:  # A commit reaches the disk, and a removed row leaves no trace on it.
                connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield Database(connection, path)
            connection.execute("COMMIT")
    except NpsimError:
        raise
    except (sqlite3.Error, ValueError, KeyError, TypeError) as error:
        if isinstance(error, sqlite3.OperationalError) and "no such" not in str(error):
            raise StorageError(f"Cannot use {path}: {error}.") from error
        raise Damaged(f"{path} is damaged or is not an npsim index ({error}).") from error


def create(path: PathLike, corpus: Corpus, about: dict[str, Any]) -> Version:
    """An index that is there already is written over within SQLite, as it may be in use."""
    check_writable(path)
    if is_database(path):
        with contextlib.suppress(Damaged), transaction(path, writes=True) as database:
            return database.fill(corpus, about)
    with replacing(path) as temporary:
        with transaction(temporary, writes=True, is_new=True) as database:
            version = database.fill(corpus, about)
        # If a crash left a journal of an earlier file, SQLite would apply it to this one.
        Path(f"{Path(path).resolve()}-journal").unlink(missing_ok=True)
    return version


class Database:
    def __init__(self, connection: sqlite3.Connection, path: PathLike) -> None:
        self.connection, self.path = connection, path

    def _first(self, query: str, *given: Any) -> Any:
        return self.connection.execute(query, given).fetchone()

    def about(self) -> dict[str, Any]:
        (format,) = self._first("PRAGMA user_version")
        if format > FORMAT:
            raise StorageError(
                f"{self.path} has format {format}, and this npsim reads up to {FORMAT}. "
                "Upgrade npsim."
            )
        return json.loads(self._first("SELECT record FROM about")[0])

    def version(self) -> Version:
        return Version(*self._first("SELECT number, stamp FROM changes ORDER BY 1 DESC LIMIT 1"))

    def removed_since(self, version: Version) -> list[int] | None:
        """The places of those rows, or None if the file does not know that version."""
        if not self._first("SELECT 1 FROM changes WHERE number = ? AND stamp = ?", *version):
            return None
        later = self.connection.execute("SELECT removed FROM changes WHERE number > ?", version[:1])
        return [place for (places,) in later for place in json.loads(places)]

    def fill(self, corpus: Corpus, about: dict[str, Any]) -> Version:
        self.connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.connection.execute(f"PRAGMA user_version = {FORMAT}")
        for name, columns in TABLES.items():
            self.connection.execute(f"DROP TABLE IF EXISTS {name}")
            self.connection.execute(f"CREATE TABLE {name} ({columns})")
        self._insert(corpus, corpus.places.tolist())
        return self._record(about | {"count": len(corpus)}, corpus.header, [])

    def change(self, about: dict[str, Any], new: Corpus, removed: Sequence[str]) -> int:
        """Remove some rows by their ids, and add the `new` ones.  -> how many of these replace"""
        places = list(map(self._delete, removed))
        if None in places:
            raise UnknownId(removed[places.index(None)])
        places += filter(None, map(self._delete, map(key_of, new.records.ids)))
        self._insert(new, [None] * len(new))
        self._record(about | {"count": about["count"] + len(new) - len(places)}, new.header, places)
        return len(places) - len(removed)

    def _delete(self, key: str) -> int | None:
        found = self._first("SELECT place FROM rows WHERE key = ?", _encoded(key))
        if found:
            self.connection.execute("DELETE FROM rows WHERE place = ?", found)
        return found and found[0]

    def _insert(self, corpus: Corpus, places: Sequence[int | None]) -> None:
        parts = [
            *corpus.embedded.vectors,
            *([] if corpus.by_column is None else [corpus.by_column]),
        ]

        def rows() -> Iterator[tuple[Any, ...]]:
            for first in range(0, len(places), BLOCK):
                block = slice(first, first + BLOCK)
                vectors = np.hstack([part[block] for part in parts], dtype="<f4")
                cells = zip(*(column[block] for column in corpus.records.cells), strict=True)
                for place, row, vector in zip(places[block], cells, vectors, strict=True):
                    written = _encoded(_as_json(row))
                    checksum = zlib.crc32(vector, zlib.crc32(written))
                    yield place, _encoded(key_of(row[0])) or None, written, vector, checksum

        self.connection.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", rows())

    def _record(self, about: dict[str, Any], header: Header, removed: list[Any]) -> Version:
        execute = self.connection.execute
        record = json.dumps(about | {"header": dataclasses.asdict(header)})
        execute("INSERT OR REPLACE INTO about (rowid, record) VALUES (1, ?)", [record])
        execute("INSERT INTO changes VALUES (NULL, ?, ?)", (secrets.randbits(63), str(removed)))
        version = self.version()
        execute("DELETE FROM changes WHERE number <= ?", [version.number - LOGGED_CHANGES])
        return version

    def rows_after(self, place: int, about: dict[str, Any], model: Model) -> Corpus:
        header = Header(**about["header"])
        count = about["count"]
        if place:
            (count,) = self._first("SELECT count(*) FROM rows WHERE place > ?", place)
        widths = [model.ensemble.width] * len(model.members)
        widths += [sum(widths)] if len(header.text) > 1 else []
        parts = [np.empty((count, width), np.float32) for width in widths]
        places: list[int] = []
        columns: list[list[Any]] = [[] for _ in header.names]

        query = "SELECT place, cells, vector, checksum FROM rows WHERE place > ? ORDER BY place"
        found = self.connection.execute(query, [place])
        while block := found.fetchmany(BLOCK):
            block_places, cells, vectors, checksums = zip(*block, strict=True)
            if tuple(map(zlib.crc32, vectors, map(zlib.crc32, cells), strict=True)) != checksums:
                raise ValueError("a row's checksum does not match")
            joined = np.frombuffer(b"".join(vectors), "<f4").reshape(len(block), sum(widths))
            for part, values in zip(parts, np.hsplit(joined, np.cumsum(widths)), strict=False):
                part[len(places) : len(places) + len(block)] = values
            places += block_places
            rows = json.loads(b"[%b]" % b",".join(cells))
            for k, column in enumerate(columns):  # A row is short if a column came after it.
                column += [row[k] if k < len(row) else None for row in rows]
        if len(places) != count:
            raise ValueError("rows are missing")

        ids, *cells_by_column = columns
        texts = dict(zip(header.text, cells_by_column, strict=False))
        others = dict(zip(header.others, cells_by_column[len(texts) :], strict=True))
        records = Records(ids, texts, others, header.id)
        by_column = parts.pop() if len(header.text) > 1 else None
        embedded = Embedded(model.tokenize(records.texts), parts)
        return Corpus(model, header, records, embedded, by_column, np.array(places, np.int64))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _storable(cell: Any) -> Any:
    """JSON has no dates, so they are kept as text."""
    if isinstance(cell, np.generic | np.ndarray):
        return cell.tolist()
    value = plain_value(cell)
    if value is not cell:
        return value
    return None if key_of(cell) == "" else str(cell)
