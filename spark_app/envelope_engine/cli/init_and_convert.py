"""`envelope init`, `envelope convert` and `envelope schema`."""

import json
import shlex
import sys
from pathlib import Path

from envelope_engine import authoring
from envelope_engine.cli.output import exiting_on_errors, print_manifests, print_warning
from envelope_engine.core.errors import ConfigError
from envelope_engine.engine.local.run import save
from envelope_engine.spec.formats.text_files import format_of, read_text
from envelope_engine.spec.formats.yaml_writer import as_yaml
from envelope_engine.spec.json_schema import manifest_schema, schema_of
from envelope_engine.spec.loading.files import holds_manifests, naming_the_file
from envelope_engine.spec.loading.line_numbers import config_lines
from envelope_engine.spec.model.cases import Case
from envelope_engine.spec.model.manifests import resource_name

STARTER = Path(authoring.__file__).with_name("starter")


def schema_text(of: str) -> str:
    schema = manifest_schema() if of == "manifest" else schema_of(Case, "Cases of `envelope test`")
    return json.dumps(schema, separators=(",", ":")) + "\n"


def init_command(folder: Path) -> None:
    files = {
        str(path.relative_to(STARTER)): path.read_text(encoding="utf-8")
        for path in sorted(STARTER.rglob("*"))
        if path.is_file()
    }
    files |= {f"schemas/{of}.json": schema_text(of) for of in ("manifest", "test")}
    with exiting_on_errors():
        if present := [str(folder / name) for name in files if (folder / name).exists()]:
            raise ConfigError(f"{present[0]} is there already, so nothing was written; name another folder")
        if not (folder / ".gitignore").exists():
            files[".gitignore"] = "/out/\n/.envelope/\n"
        for name, text in files.items():
            save(folder / name, text, "the file")
            print(f"Wrote {folder / name}")
    print("\nNext: " + (f"cd {shlex.quote(str(folder))} && " if folder != Path() else "") + "envelope run")


def convert_command(path: Path) -> None:
    from envelope_engine.authoring.converting import convert  # pyparsing is slow to import.

    text, name = "", resource_name(path.stem)
    with exiting_on_errors() as redact, naming_the_file(str(path), lambda: config_lines(text, format_of(path.name))):
        if holds_manifests(path, text := read_text(path)):
            raise ConfigError("it holds manifests already")
        converted = convert(name, text, format_of(path.name), path.parent, redact)
    print_manifests(as_yaml(manifest.document() for manifest in converted.manifests))
    for warning in converted.warnings:
        print_warning(redact(warning))
    if converted.secret_keys:
        print("Export these on a laptop. In a cluster, put them in a Secret:", file=sys.stderr)
        for key, where in converted.secret_keys.items():
            print(f"  {key}" + f", for {where}" * (where != key), file=sys.stderr)
        literals = " ".join(f'--from-literal={key}="${key}"' for key in converted.secret_keys)
        print(f"  kubectl create secret generic {name}-secrets {literals}", file=sys.stderr)
