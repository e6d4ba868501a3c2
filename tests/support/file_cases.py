"""Reads generated files on both runtimes. For a long round: PYTHONPATH=tests python -m support.file_cases CASES [SEED]

A third of the files is truncated or has a damaged byte. Whatever the native runtime reads, Spark must read alike. The
one exception is damage that only Spark notices and that changes no value.
"""

import csv
import io
import json
import random
import re
import shutil
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from envelope_engine.connectors.filesystem.output import spark_options
from envelope_engine.core.errors import RunError
from envelope_engine.fs.local import LocalLocation
from envelope_engine.runtime.native import damage
from envelope_engine.sdk.context import AttemptInfo, Context, RunInfo
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions, FilesystemOutputOptions
from support.parity import STRINGS, Findings, arrow_of, native_session, plain_columns, random_table, spark_session
from support.pipelines import flat, read, text_of, write

LONG_TEXTS = ["m", "m", "m" * 70 + "a", "m" * 70 + "b", "é" * 5000, "z" * 5000, "\x00", "\x1f\x7f", "a\rb", "\u2028"]
CELLS = {
    "int": ["1", "-7", "0", "2147483647", " 5", "+3", "007", ""],
    "long": ["1", "-9007199254740993", "3000000000", ""],
    "double": ["1.5", "-0.0", "1e-7", "NaN", "-Inf", "0.1", "12345678.9", ".5", ""],
    "decimal(12,8)": ["1.5", "-0.00000012", "0", "0.000001", "9999.99999999", ""],
    "boolean": ["true", "FALSE", "True", ""],
    "date": ["2024-02-29", "1582-10-10", "0001-01-01", "2024-1-5", ""],
    "timestamp": ["2024-03-31T01:30:00Z", "1500-01-01 00:00:00.5", "2024-01-01 10:00:00-03:30", "2024-01-01 1:00", ""],
    "string": [text or "" for text in STRINGS] + LONG_TEXTS[:6] + [' "x"', "5'", "a\nb", '"'],
}
JSON_VALUES = {
    "long": [1, -7, 0, 2**53 + 1],
    "int": [1, -(2**31)],
    "double": [1.5, 1, 1e-320, 1e300, 0.1, -0.0, 12345678.9],
    "boolean": [True, False],
    "string": [*STRINGS, *LONG_TEXTS, "2020-01-02", '{"id": 1}'],
}


@dataclass
class Case:
    writer: str
    input: dict
    query: str
    # The format in which the result is written and compared, if any.
    output: str | None
    is_damaged: bool = False


class Writers:
    """Each writes a folder, and gives the input's options and the columns."""

    def __init__(self, chance, spark):
        self.chance, self.pick, self.spark = chance, chance.choice, spark

    def table(self):
        rows = self.pick([0, 1, 3, 12, 12, 200])
        table = random_table(self.chance, self.pick([0, 0.3]), rows)
        table = table.append_column(
            "long", pa.array([self.pick([*LONG_TEXTS, None]) for _ in range(rows)], pa.string())
        )
        table = table.append_column("one", pa.array([self.pick([1.0, 1.0, float("nan")]) for _ in range(rows)], "f8"))
        names = self.chance.sample(["d", "s", "i", "l", "tiny", "b", "day", "ts", "m9", "m38", "long", "one"], 3)
        return table.select(names)

    def pyarrow(self, folder):
        table = self.table()
        for number in range(self.pick([1, 1, 2])):
            options = {
                "row_group_size": self.pick([2, 5, 1000]),
                "data_page_size": self.pick([30, None]),
                "write_batch_size": self.pick([3, None]),
                "use_dictionary": self.pick([True, False]),
                "data_page_version": self.pick(["1.0", "2.0"]),
                "compression": self.pick(["none", "none", "snappy", "zstd", "gzip"]),
                "write_statistics": self.pick([True, True, False]),
                "write_page_index": self.pick([True, False]),
                "use_deprecated_int96_timestamps": self.pick([False, False, True]),
                "store_decimal_as_integer": self.pick([True, False]),
            }
            names = [name.upper() if number and self.pick("aaab") == "b" else name for name in table.column_names]
            pq.write_table(table.rename_columns(names), folder / f"{number}.parquet", **options)
        return read(folder, "parquet"), table.column_names

    def pandas(self, folder):
        frame = self.table().to_pandas(types_mapper=self.pick([None, pd.ArrowDtype]))
        if "s" in frame and self.pick([True, False]):
            frame["s"] = frame["s"].astype(object).astype("category")
        frame.sample(frac=1, random_state=1).to_parquet(folder / "0.parquet", index=self.pick([None, False]))
        return read(folder, "parquet"), list(frame)

    def duckdb(self, folder):
        table, version = self.table(), self.pick(["V1", "V2"])
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.register("t", table)
            compression = self.pick(["uncompressed", "snappy"])
            connection.execute(f"COPY t TO '{folder}/0.parquet' (PARQUET_VERSION {version}, COMPRESSION {compression})")
        return read(folder, "parquet"), table.column_names

    def delta_rs(self, folder):
        table = self.table()
        write_deltalake(folder, table)
        return read(folder, "parquet"), table.column_names

    def spark_sql(self, folder):
        table, mode = self.table(), self.pick(["CORRECTED", "CORRECTED", "CORRECTED", "LEGACY"])
        pq.write_table(table, source := folder.with_suffix(".parquet"))
        settings = {"outputTimestampType": self.pick(["INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"])}
        settings |= {"datetimeRebaseModeInWrite": mode, "int96RebaseModeInWrite": mode}
        settings |= {
            "writeLegacyFormat": self.pick(["true", "false"]),
            "compression.codec": self.pick(["none", "snappy"]),
        }
        with self.spark.jvm.settings({f"spark.sql.parquet.{key}": value for key, value in settings.items()}):
            self.spark.spark.read.parquet(str(source)).write.mode("overwrite").parquet(str(folder))
        if self.pick([True, False]):
            for checksums in folder.glob(".*.crc"):
                checksums.unlink()
        return read(folder, "parquet"), table.column_names

    def declared(self, kinds):
        return flat(**{self.pick([name, name, name.upper()]): kind for name, kind in kinds.items()})

    def csv(self, folder):
        kinds = {f"c{n}": self.pick([*CELLS, "string"]) for n in range(self.pick([1, 2, 3, 3]))}
        separator, header, is_usual = self.pick(",,;|\t"), self.pick([True, True, False]), self.pick([True, False])
        for number in range(self.pick([1, 1, 2])):
            text = io.StringIO()
            text.write(self.pick(["", "", "", "\ufeff", "\n"]))
            quoting = self.pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            writer = csv.writer(text, delimiter=separator, lineterminator=self.pick(["\n", "\r\n"]), quoting=quoting)
            writer.writerows([[self.pick([name, name.upper()]) for name in kinds]] * header)
            for _ in range(self.pick([0, 1, 8, 8])):
                writer.writerow(self.pick(CELLS[kind][:2] if is_usual else CELLS[kind]) for kind in kinds.values())
                text.write(self.pick(["\n", *[""] * 20]))
            (folder / f"{number}.csv").write_bytes(text.getvalue().removesuffix(self.pick(["", "\r\n"])).encode())
        typing = self.pick([{}, {"infer-schema": True}, {"schema": self.declared(kinds)}])
        names = list(kinds) if header or "schema" in typing else [f"_{name}" for name in kinds]
        return read(folder, "csv", separator=separator, header=header, **typing), names

    def dialect(self, folder):
        """CSV with its own quotes, comments or padding."""
        quote, separator, width = self.pick(['"', '"', "'", ""]), self.pick(",,;|\t"), self.pick([2, 3])
        options = {"quote": quote, "separator": separator, "header": self.pick([True, False])}
        options |= self.pick([{}, {"escape": "\\"}]) | self.pick([{}, {"comment": "#"}])
        options |= {f"ignore-{end}-ws": True for end in ("leading", "trailing") if self.pick([True, False, False])}
        escape = options.get("escape", quote)
        texts = ["a", "1", "", "é b", " a", "a ", " ", "\x01a\x1f", "\u00a0", "#", "a#b", " #", "\\", "a\\b", "\\\\"]
        texts += ['"', "'", 'a"b', "it's", '\\"', separator, '""']

        def cell(text):
            if quote and (quote in text or separator in text or self.pick([True, False, False])):
                return quote + "".join(escape * (each in (quote, escape)) + each for each in text) + quote
            return text.replace(separator, "")

        def comments():
            return self.chance.choices(["#", '# a, "b', ""], k=self.pick([0, 0, 2]) * ("comment" in options))

        names = [f"c{n}" for n in range(width)]
        lines = [*comments(), *[(separator + self.pick(["", "", " "])).join(names)] * options["header"]]
        for _ in range(self.pick([1, 4])):
            row = self.chance.sample(["x", *self.chance.choices(texts, k=width - 1)], width)
            lines += [separator.join(map(cell, row)), *comments()]
        (folder / "0.csv").write_bytes(self.pick(["\n", "\r\n"]).join(lines + self.pick([[], [""]])).encode())
        options |= self.pick([{}, {"infer-schema": True}])
        return read(folder, "csv", **options), names if options["header"] else [f"_{name}" for name in names]

    def json(self, folder):
        kinds = {name: self.pick(list(JSON_VALUES)) for name in ("id", "name", "é")}
        keys, ascii_only = {name: self.pick([name, name.title()]) for name in kinds}, self.pick([True, False])
        for number in range(self.pick([1, 1, 2])):
            records = (
                {keys[n]: self.pick([*JSON_VALUES[kinds[n]], None]) for n in self.chance.sample(list(kinds), size)}
                for size in [3, *self.chance.choices([0, 2, 3, 3], k=self.pick([0, 8]))]
            )
            lines = (json.dumps(record, ensure_ascii=ascii_only) for record in records)
            (folder / f"{number}.json").write_bytes(self.pick(["\n", "\n", "\r\n", " \n\n"]).join(lines).encode())
        return read(folder, "json", **self.pick([{}, {"schema": self.declared(kinds)}])), list(kinds)

    def damage(self, folder):
        files = sorted(file for file in folder.iterdir() if not file.name.startswith(("_", ".")))
        if files and (data := bytearray((file := self.pick(files)).read_bytes())):
            # Most of a small Parquet file is its footer.
            at = self.chance.randrange(self.pick([len(data), min(len(data), 150)]))
            data[at:] = self.pick([b"", *([data[at] ^ bits, *data[at + 1 :]] for bits in (1, 2, 8, 64, 128, 255))])
            file.write_bytes(data)

    def case(self, number, folder):
        writer = WRITERS[number % len(WRITERS)]
        folder.mkdir()
        options, names = getattr(self, writer)(folder)
        if is_damaged := self.pick([False, False, True]) and number >= len(WRITERS):
            shutil.copytree(folder, f"{folder}-whole")
            self.damage(folder)
        name = f"`{self.pick(names)}`"
        queries = ["SELECT * FROM t"] * 4 + [f"SELECT COUNT({name}) AS n, MIN({name}) AS a, MAX({name}) AS z FROM t"]
        queries += [f"SELECT * FROM t WHERE {name} {self.pick(['=', '<>', '>='])} (SELECT MAX({name}) FROM t)"]
        queries += [f"SELECT * FROM t WHERE {name} IS {self.pick(['', 'NOT '])}NULL", "SELECT COUNT(*) AS n FROM t"]
        queries += [f"SELECT * FROM t WHERE {each} > 1" for each in ("d", "one") if each in names]
        return Case(
            writer, options["input"], self.pick(queries), self.pick([None, None, "csv", "json", "parquet"]), is_damaged
        )


WRITERS = ["pyarrow", "pyarrow", "pandas", "duckdb", "delta_rs", "spark_sql", "csv", "csv", "dialect", "json"]
TOO_LONG_A_DECIMAL = "precision cannot be greater|cannot be represented as Decimal"


def outcome(session, case):
    """Types and rows, or why there are none."""
    started = datetime.now(UTC)
    context = Context(session, RunInfo("p", "r", started.date()), AttemptInfo(started), lambda _: None, str, step="t")
    try:
        session.register("t", FilesystemInputOptions.read(case.input).create().read(context))
        rows = session.sql(case.query)
        if not case.output:
            return rows.dtypes, sorted(map(repr, zip(*plain_columns(arrow_of(session, rows)), strict=True)))
        folder = Path(f"{case.input['path']}-{session.runtime}")
        options = spark_options(FilesystemOutputOptions.read(write(folder, case.output)["output"]), len(rows.columns))
        count = session.files.write(rows, case.output, LocalLocation(folder), options, [])
    except Exception as error:
        if (cause := str(error) if isinstance(error, RunError) else session.explain(error)) is None:
            raise
        return cause
    if case.output != "parquet":
        return rows.dtypes, count, sorted(text_of(folder).split("\n"))
    table = pq.read_table(folder)
    return table.schema.types, count, sorted(map(repr, zip(*plain_columns(table), strict=True)))


def before_the_damage(case):
    return replace(case, input=case.input | {"path": f"{case.input['path']}-whole"})


def on_spark(session, case):
    """Spark's faster reader of Parquet lacks one encoding, which its other reader has."""
    found = outcome(session, case)
    if isinstance(found, str) and "Unsupported encoding: BYTE_STREAM_SPLIT" in found:
        shutil.rmtree(f"{case.input['path']}-spark", ignore_errors=True)
        with session.jvm.settings({"spark.sql.parquet.enableVectorizedReader": "false"}):
            return outcome(session, case)
    return found


def print_nothing(_):
    pass


def compare(count, seed, folder):
    findings = Findings()
    with closing(spark_session()) as spark:
        spark.spark.conf.set("spark.sql.shuffle.partitions", "1")
        writers = Writers(random.Random(seed), spark)
        cases = [writers.case(number, folder / str(number)) for number in range(count)]
        small = cases[: count // 2]
        with closing(native_session()) as session:
            natively = [outcome(session, case) for case in small]
            with mock.patch.object(damage, "DECODED_TWICE_BYTES", 0):  # As large files are read.
                natively += [outcome(session, case) for case in cases[count // 2 :]]
        for case, native in zip(cases, natively, strict=True):
            kind = "damaged" if case.is_damaged else "whole"
            if isinstance(native, str):
                findings.outcomes[f"{kind}, refused or left to Spark"] += 1
                findings.fallbacks += [] if case.is_damaged else [f"{case.writer}: {native}"]
            elif native == (expected := on_spark(spark, case)):
                findings.outcomes[f"{kind}, equal"] += 1
                findings.proven.add(case.writer)
            elif case.is_damaged and native == on_spark(spark, before_the_damage(case)):
                findings.outcomes["damaged, unharmed, refused or misread by Spark alone"] += 1
            elif case.is_damaged and case not in small and re.search(TOO_LONG_A_DECIMAL, str(expected)):
                findings.outcomes["damaged into a decimal that its type cannot hold"] += 1
            else:
                findings.outcomes["different"] += 1
                findings.differences.append(f"{case}\n  native {native}\n  Spark  {expected}")
    return findings


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, Path(scratch)).print_and_exit()
