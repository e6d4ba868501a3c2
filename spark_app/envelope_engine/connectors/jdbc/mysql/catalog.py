"""What MySQL says of a table."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from envelope_engine.connectors.jdbc.foreign_keys import REFUSING, ForeignKey
from envelope_engine.connectors.jdbc.mysql.client import PARAMETER as P
from envelope_engine.connectors.jdbc.mysql.client import Client
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quote

ITS_OWN = f"table_schema = {P}1 AND table_name = {P}2"
# For a column with no default, MariaDB gives the word NULL.
COLUMNS = f"""
SELECT column_name, CAST(column_type AS CHAR), collation_name, is_nullable = 'NO',
       coalesce(column_default, 'NULL') <> 'NULL' OR extra LIKE '%auto_increment%' OR extra LIKE '%GENERATED%'
FROM information_schema.columns WHERE {ITS_OWN} ORDER BY ordinal_position"""
INDEXES = f"""
SELECT index_name, non_unique = 0, IF(sub_part IS NULL, column_name, NULL) FROM information_schema.statistics
WHERE {ITS_OWN} ORDER BY index_name, seq_in_index"""
ENGINE = f"""
SELECT coalesce(engine, table_type), transactions = 'YES'
FROM information_schema.tables LEFT JOIN information_schema.engines USING (engine) WHERE {ITS_OWN}"""
REFERENCES = f"""
SELECT k.table_schema, k.table_name, k.constraint_name, delete_rule, update_rule, column_name, referenced_column_name
FROM information_schema.key_column_usage AS k JOIN information_schema.referential_constraints AS r
  ON r.constraint_schema = k.constraint_schema AND r.table_name = k.table_name AND r.constraint_name = k.constraint_name
WHERE k.referenced_table_schema = {P}1 AND k.referenced_table_name = {P}2
  AND NOT (k.table_schema = {P}1 AND k.table_name = {P}2) ORDER BY 1, 2, 3, ordinal_position"""
EVERYWHERE = re.compile(r"GRANT [A-Z_, ]*\b(ALL PRIVILEGES|REFERENCES)\b[A-Z_, ]* ON \*\.\* ")
# Hosted servers except their own databases.
EXCEPTED = re.compile(r"REVOKE [A-Z_, ]*\b(ALL PRIVILEGES|REFERENCES)\b[A-Z_, ]* ON (?!.(mysql|sys).\.\*)")


@dataclass(frozen=True)
class StoredColumn:
    name: str
    declared: str
    collation: str | None
    is_required: bool
    is_automatic: bool

    @property
    def definition(self) -> str:
        return self.declared + (f" COLLATE {self.collation}" if self.collation else "")


@dataclass(frozen=True)
class Index:
    name: str
    is_unique: bool
    # None stands for an expression, or the start of a column.
    columns: Sequence[str | None]


class Catalog:
    def __init__(self, client: Client, schema: str, table: str) -> None:
        self._client, self._table = client, (schema, table)
        self.name = f"{quote(schema)}.{quote(table)}"

    def columns(self) -> list[StoredColumn]:
        return [StoredColumn(*row) for row in self._client.execute(COLUMNS, *self._table)]

    def indexes(self) -> list[Index]:
        found = itertools.groupby(self._client.execute(INDEXES, *self._table), lambda row: row[:2])
        return [Index(*index, columns=[row[2] for row in rows]) for index, rows in found]  # type: ignore[misc]

    def check_transactions(self) -> None:
        for engine, has_transactions in self._client.execute(ENGINE, *self._table):
            if not has_transactions:
                raise RunError(f"{self.name} ({engine}) has no transactions, so a failure would leave it half written")

    def references(self) -> list[ForeignKey]:
        keys = []
        found = itertools.groupby(self._client.execute(REFERENCES, *self._table), lambda row: row[:5])
        for (schema, child, _, on_delete, on_update), rows in found:
            columns, parents = zip(*(row[5:] for row in rows), strict=True)
            acts = (on_delete not in REFUSING, on_update not in REFUSING)
            keys.append(ForeignKey(f"{quote(schema)}.{quote(child)}", columns, parents, *acts))
        return keys

    def shows_every_reference(self) -> bool:
        """MySQL hides the foreign keys of a table on which the user has no right, and still acts on them."""
        grants = [row[0] for row in self._client.execute("SHOW GRANTS")]
        return any(map(EVERYWHERE.match, grants)) and not any(map(EXCEPTED.match, grants))

    def redeclared(self, name: str, kind: str) -> str:
        """The column's whole definition with another type, since MODIFY drops whatever it does not repeat."""
        declared = next(each.declared for each in self.columns() if each.name == name)
        text = self._client.execute(f"SHOW CREATE TABLE {self.name}").fetchone()[1]
        found = re.search(rf"^  {re.escape(f'{quote(name)} {declared}')}(.*?),?$", text, re.MULTILINE)
        if not found:
            raise RunError(f"the column '{name}' of {self.name} cannot be widened to {kind}; declare it so yourself")
        return f"{quote(name)} {kind}{found[1]}"
