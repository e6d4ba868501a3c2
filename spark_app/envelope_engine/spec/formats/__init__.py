"""YAML, HOCON, `${name}` and SQL as text, and the untyped trees that they give."""
