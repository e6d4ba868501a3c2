"""The commands from start to exit: the example against a hand-written script, and pipelines of many steps."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import yaml
from timing import check_same_rows, median, print_heading, print_row, race, ratio

ROOT = Path(__file__).parents[1]
ENVELOPE = Path(sys.executable).with_name("envelope")
EXAMPLE = ROOT / "examples" / "orders"


def command(folder: Path, *parts: object) -> Callable[[], object]:
    return lambda: subprocess.run([str(part) for part in parts], cwd=folder, check=True, capture_output=True)


def many_orders(path: Path, rows: int) -> Path:
    """Prices in quarters add up exactly, so that the order of the additions cannot show in the result."""
    duckdb.sql(
        f"""SELECT printf('%09d', i) AS order_id, DATE '2025-07-01' + (hash(i) % 500)::INT AS ordered_on,
              ['north', 'south', 'east', 'west'][1 + (hash(i, 1) % 4)::INT] AS region,
              'item' || hash(i, 2) % 900 AS product,
              1 + hash(i, 3) % 20 AS quantity, (hash(i, 4) % 400) / 4 AS unit_price,
              CASE WHEN i % 97 > 0 THEN 'buyer' || hash(i, 5) % 100000 || '@example.com' END AS email
            FROM range({rows}) AS t(i)"""
    ).write_csv(str(path))
    return path


def example(folder: Path) -> None:
    labels = {"script": "PySpark script", "auto": "`auto`", "spark": "`--runtime spark`"}
    for label, data in (
        ("60 rows", EXAMPLE / "orders.csv"),
        ("5 million rows", many_orders(folder / "big.csv", 5_000_000)),
    ):
        ours = (ENVELOPE, "run", EXAMPLE, "-p", f"data={data}")
        rivals = {
            "script": command(folder, sys.executable, ROOT / "benchmarks" / "orders_by_hand.py", data, "by_hand"),
            "spark": command(folder, *ours, "--runtime", "spark"),
            "auto": command(folder, *ours),
        }
        seconds = race(rivals, rounds=3)
        check_same_rows(folder / "by_hand", folder / "out" / "revenue")
        print_heading(f"The example on {label}", "Time", "Faster than the script by")
        for name, each in seconds.items():
            print_row(labels[name], median(each), ratio(seconds["script"], each))


def steps(count: int) -> dict[str, Any]:
    """Chains of ten steps from one root. The last step prints."""
    made: dict[str, Any] = {"s0": {"deriver": {"type": "sql", "query.literal": "SELECT 1 AS n"}}}
    for index in range(1, count):
        parent = f"s{index - 1 if index % 10 else 0}"
        query = f"SELECT n, 'step {index}' AS name FROM {parent} WHERE n < {index + 1}"
        made[f"s{index}"] = {"dependencies": [parent], "deriver": {"type": "sql", "query.literal": query}}
    made[f"s{count - 1}"]["print.data.enabled"] = True
    return made


def as_manifest(folder: Path, count: int) -> Path:
    document = {"apiVersion": "envelope.dev/v1alpha1", "kind": "EnvelopePipeline", "metadata": {"name": "many"}}
    path = folder / f"{count}.yaml"
    path.write_text(yaml.safe_dump(document | {"spec": {"steps": steps(count)}}))
    return path


def as_hocon(folder: Path, count: int) -> Path:
    lines = ["kind = sql", "steps {"]
    for name, step in steps(count).items():
        deriver = step["deriver"]
        lines += [
            f"  {name} {{",
            f"    dependencies = {step.get('dependencies', [])}".replace("'", ""),
            "    deriver {",
        ]
        lines += ["      type = ${kind}", f'      query.literal = "{deriver["query.literal"]}"', "    }"]
        lines += [f"    print.data.enabled = {str('print.data.enabled' in step).lower()}", "  }"]
    path = folder / f"{count}.conf"
    path.write_text("\n".join([*lines, "}"]))
    return path


def many_steps(folder: Path) -> None:
    print_heading("Command", "20 steps", "1,000 steps", "4,000 steps", "4,000 over 1,000")
    for label, write, arguments in (
        ("`validate`, YAML", as_manifest, ["validate"]),
        ("`validate`, HOCON", as_hocon, ["validate"]),
        ("`run`, native", as_manifest, ["run", "--runtime", "native"]),
        ("`run`, Spark", as_manifest, ["run", "--runtime", "spark"]),
    ):
        rivals = {str(count): command(folder, ENVELOPE, *arguments, write(folder, count)) for count in (20, 1000, 4000)}
        few, many, most = race(rivals, rounds=3 if arguments == ["validate"] else 1).values()
        print_row(label, median(few), median(many), median(most), ratio(most, many))
    print(f"\n`envelope --help`: {median(race({'help': command(folder, ENVELOPE, '--help')}, rounds=5)['help'])}")
