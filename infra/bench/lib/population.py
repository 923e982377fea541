"""Many tenants and keys, copied by SQL from rows that the API made, while the server is stopped."""

import hashlib
import secrets
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID, uuid4

from closing import psql

Value = str | bytes | UUID


@dataclass(frozen=True)
class Database:
    """PostgreSQL if it has a URL, and else the data folder's SQLite."""

    folder: Path
    url: str | None

    def execute(self, script: str) -> None:
        if self.url:
            psql(self.url, script)
        else:
            with closing(sqlite3.connect(self.folder / "anser.db")) as connection:
                connection.executescript(script)

    def column(self, query: str) -> list[str]:
        if self.url:
            return psql(self.url, query).split()
        with closing(sqlite3.connect(self.folder / "anser.db")) as connection:
            return [it.hex() if isinstance(it, bytes) else it for (it,) in connection.execute(query)]

    def columns_of(self, table: str) -> list[str]:
        if self.url:
            return self.column(
                f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'"
            )
        return self.column(f"SELECT name FROM pragma_table_info('{table}')")

    def literal(self, value: Value) -> str:
        if isinstance(value, str):
            return f"'{value}'"
        if isinstance(value, UUID):
            return f"'{value}'" if self.url else f"x'{value.hex}'"
        return f"'\\x{value.hex()}'" if self.url else f"x'{value.hex()}'"

    def copy(self, table: str, where: str, rows: Sequence[dict[str, Value]]) -> None:
        """Add `rows`, taking the columns that they lack from the row that `where` picks."""
        given, columns = list(rows[0]), self.columns_of(table)
        values = ",".join(f"({','.join(map(self.literal, row.values()))})" for row in rows)
        names = ",".join(f'"{name}"' for name in columns)
        sources = ",".join(f'{"given" if name in given else "pattern"}."{name}"' for name in columns)
        self.execute(
            f"CREATE TEMP TABLE given AS SELECT {','.join(given)} FROM {table} LIMIT 0;"
            f"INSERT INTO given VALUES {values};"
            f"INSERT INTO {table} ({names}) SELECT {sources} "
            f"FROM (SELECT * FROM {table} WHERE {where}) AS pattern CROSS JOIN given;"
            f"ANALYZE {table};"
        )


def populate(database: Database, pattern: str, tenants: int, keys: int, own_keys: int) -> list[list[str]]:
    """Grow to these totals from a tenant that has one key and one credit, and is to have `own_keys`.

    Returns each tenant's new keys, with its own first.
    """
    [own] = map(UUID, database.column(f"SELECT id FROM tenants WHERE name = '{pattern}'"))
    others, its = [uuid4() for _ in range(tenants - 1)], f"tenant_id = {database.literal(own)}"
    named: list[dict[str, Value]] = [{"id": it, "name": f"t{n}"} for n, it in enumerate(others)]
    database.copy("tenants", f"name = '{pattern}'", named)
    for table in ["accounts", "terms"]:
        database.copy(table, its, [{"tenant_id": it} for it in others])
    database.copy("ledger", its, [{"id": uuid4(), "tenant_id": it} for it in others])

    issued: dict[UUID, list[str]] = {it: [] for it in [own, *others]}
    rows: list[dict[str, Value]] = []
    for owner in [own] * (own_keys - 1) + [others[n % len(others)] for n in range(keys - own_keys)]:
        issued[owner].append(key := f"ansr_{secrets.token_hex(20)}")
        digest = hashlib.sha256(key.encode()).digest()
        rows.append({"id": uuid4(), "tenant_id": owner, "name": f"k{len(rows)}", "hash": digest})
    database.copy("api_keys", its, rows)
    return list(issued.values())
