"""The HOCON adapter, against the real Typesafe Config that Envelope uses."""

import random
from pathlib import Path

import pytest

from envelope_engine.core.errors import ConfigError
from envelope_engine.runtime.jvm import jars
from envelope_engine.runtime.spark.launching import spark_context
from envelope_engine.spec.formats.config_files import read_config
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.formats.substitution import Layers
from envelope_engine.spec.formats.text_files import format_of
from support.soak import short_and_long
from support.tools import TOOLS

TYPESAFE = jars.Jar(
    "com.typesafe", "config", "1.4.3", "8ada4c185ce72416712d63e0b5afdc5f009c0cdf405e5f26efecdf156aa5dfb6"
)
REFUSED = "refused"


def ours(text, name="main.conf"):
    return read_config(text, format_of(name), Path(), Layers({}, {}, {}, Redactor()), [])


@pytest.fixture(scope="module")
def typesafe(java):
    """Reads a file as Envelope does, with every scalar as `getString` gives it."""
    context = spark_context("tests", {})
    jvm, gateway = context._jvm, context._gateway
    urls = gateway.new_array(jvm.java.net.URL, 1)
    urls[0] = jvm.java.io.File(str(jars.fetch([TYPESAFE], TOOLS / "jars")[0])).toURI().toURL()
    factory = jvm.java.net.URLClassLoader(urls).loadClass("com.typesafe.config.ConfigFactory")
    signature = gateway.new_array(jvm.java.lang.Class, 1)
    signature[0] = jvm.java.io.File("").getClass()

    def plain(value):
        kind = value.valueType().name()
        if kind == "OBJECT":
            return {name: plain(value.get(name)) for name in list(value.keySet())}
        if kind == "LIST":
            return [plain(value.get(index)) for index in range(value.size())]
        return None if kind == "NULL" else value.atKey("v").getString("v")

    def parse(text, name="main.conf"):
        Path(name).write_bytes(text.encode())
        arguments = gateway.new_array(jvm.java.lang.Object, 1)
        arguments[0] = jvm.java.io.File(str(Path(name).resolve()))
        try:
            config = factory.getMethod("parseFile", signature).invoke(None, arguments).resolve()
        except Exception as error:
            assert "com.typesafe.config" in str(error)  # noqa: PT017
            return REFUSED
        return plain(config.root())

    return parse


SAME = [
    '{"a.b": 1.10, "c": [true, null, -0, 1E+3, "${x}\\u00e9"], "d": {"e": 1}, "d": {"f": {}}, "": []}',
    "a = 512m, b = 10s, c = 1 day sales, d = 5 minutes\ne = 4G",
    r'a = "\u0001", b = "a\/b", c = "\t\n\\\"", d = "\ud83d\ude00é"',
    "a = 007, b = 1.10, c = 1e3, d = 1E+3, e = -0, f = 1.2.3, g = 2017-05-01, h = x${a}y${b}, i = 12345678901234567890",
    "a = NULL, b = TRUE, c = true, d = null, e = nullable, f = true story, g = ${d} x, h = ${d}",
    '"a.b" = 1, a."b c".d = 2, x y = 3, "" = 4, 1.5 = 5, é = 6, k = ${"a.b"}${a."b c".d}',
    'a = """one\n  "two" \\n ${x}\n""", b = """x"""""\nc = """a"""${b}"""z""" end',
    'a = one  two\tthree   # comment\nb = /x/y// comment\n// line\nc = "#not // a comment"',
    "a { b = 1 }\na { c = 2 }\na.b = 3\nd = 1\nd { e = 1 }\nf { g = 1 }\nf = 2\nh { i = 1 }\nh = null\nh { j = 1 }",
    "a = [1, 2,]\nb = [\n x\n y z,\n {k = v}, [], {}\n]\nc = [1] [2]\nd = ${a} [3] ${c}\ne = [ ]",
    "a += 1\na += {b = 2}\nc = [x]\nc += y\nd { e += 1, e += 2 }",
    "base { x = 1, y { z = 1 } }\nb = ${base} { x = 2, y.w = 3 }\nc = ${base}\nc.x = 9\nd = {k = 1} ${base}",
    'p = a\np = ${p}":b"\np = ${p}":c"\nq { r = 1 }\nq = ${q} { s = 2 }\nt { u { v = 1 } }\nt = ${t.u}',
    "a = 1\na = ${?no_such}\nb = ${?no_such}\nc = x${?no_such}y\nd = [1, ${?no_such}]\ne = ${?no_such} [1]",
    "a { b = 1, c = ${a.b} }\na.b = 2\nd = ${e}\ne = ${f}\nf = 3\ng = ${no_such}\ng = 4",
    '{"a": {"b": [1, true, null, "x"]}, "c": 1.50}',
    "a =\n  1\nb\n{\n c : 2\n}\nd = \n[\n1\n]",
    'a = 1\r\nb {\r\n c = """x\r\ny"""\r\n}\r\n',
    "\ufeffa\u00a0=\u00a01",
    'included = 1\nx = include\ny = [include "z"]',
    "a = 'single' (b) <c> ; d | e ~ f % g",
    "",
]
INVALID = [
    ("a = 1\nb = hdfs://x", "line 2: "),
    ("a = 1\n\nb = x = y", "line 3: "),
    ('a = """\n\n"""\nb = c:d', "line 4: "),
    ("a = SELECT * FROM t", "line 1: '*' may stand only inside double quotes"),
    ('a = "open\nb = 1', "line 1: a quote is never closed"),
    ('a = "\\d+"', "line 1: unknown escape"),
    ("x = 1\na {\n b = 1", "line 2: this { is never closed"),
    ("a = 1\n}", "line 2: this } closes nothing"),
    ("a..b = 1", "line 1: a key has an empty part"),
    ("\na = ${no_such}", "line 2: ${no_such} has no value"),
    ("a = ${b:-x}", "is not a name"),
    ("a = ${b}\nb = ${a}", "cycle of references"),
    ("a { b = ${a} }", "line 1: ${a} is part of a cycle"),
    ("a = x [1]", "cannot be joined"),
    ("b = 1\na = ${b} [1]", "line 2: text, lists and sections cannot be joined"),
    ("a =", "line 1: "),
    ("just words", "line 1: "),
    ("${a} = 1", "line 1: "),
    ("[1, 2]", "expected keys"),
    ('include required("absent.conf")', "does not exist"),
]


@pytest.mark.spark
@pytest.mark.parametrize("text", SAME)
def test_reads_as_typesafe_config_does(typesafe, text):
    assert ours(text) == typesafe(text)


@pytest.mark.spark
@pytest.mark.parametrize(("text", "message"), INVALID)
def test_refuses_what_typesafe_config_does_and_names_the_line(typesafe, text, message):
    assert typesafe(text) == REFUSED
    with pytest.raises(ConfigError) as raised:
        ours(text)
    assert message in str(raised.value)


@pytest.mark.spark
def test_includes(typesafe):
    Path("env").mkdir()
    Path("env/a.conf").write_text('x = 1, y = ${x}, z = ${top}\ninclude "b"')
    Path("env/b.json").write_text('{"j": "json", "both": "json"}')
    Path("env/b.conf").write_text("both = conf")
    Path("env/b.properties").write_text("p.q = 1")
    text = 'top = t\ninner { x = 0\n include "env/a.conf"\n x = 2 }\ninclude "absent"\ninclude required("env/b.conf")'
    assert ours(text) == typesafe(text)


@pytest.mark.spark
def test_properties(typesafe):
    text = (
        "# c\n! c\na.b = x y \na.c:\\u0001\\t\na.d é\nlong = one \\\n   two\nraw = ${a.b}\nk\\ k = \nagain=1\nagain=2"
    )
    assert ours(text, "main.properties") == typesafe(text, "main.properties")


def generate(chance, depth=0):
    def key():
        return ".".join(chance.choices("abc", k=chance.choice([1, 1, 2])))

    def value():
        choices = [
            lambda: chance.choice(["1", "007", "x y", '"q"', "null", "10s"]),
            lambda: f"${{{chance.choice(['', '?', '?'])}{key()}}}",
            lambda: f"{{ {generate(chance, depth + 1)} }}",
            lambda: f"[{chance.choice(['', '1', '1, 2'])}]",
            lambda: f"${{?{key()}}}{chance.choice(['-z', ' [9]', ' { c = 9 }'])}",
        ]
        return chance.choices(choices, [5, 2, 2 * (depth < 2), 1, 1])[0]()

    # Typesafe Config loses an earlier += inside a section that replaces a reference, so += stays at the top.
    return "\n".join(
        f"{key()} {chance.choices(['=', '+='], [12, not depth])[0]} {value()}" for _ in range(chance.randint(1, 4))
    )


@pytest.mark.spark
@short_and_long("texts", 40, 400)
def test_random_merges_and_references_are_never_misread(typesafe, texts):
    chance, agreed = random.Random(4), 0
    for text in (generate(chance) for _ in range(texts)):
        expected = typesafe(text)
        try:
            found = ours(text)
        except ConfigError:
            continue
        assert expected in (found, REFUSED), text
        agreed += expected == found
    assert agreed > texts * 0.4


def test_damaged_text_never_gives_another_kind_of_error():
    chance, refused = random.Random(5), 0
    for _ in range(500):
        letters = list(chance.choice(SAME[:-1]))
        for _ in range(3):
            letters[chance.randrange(len(letters))] = chance.choice(
                ['"', "{", "}", "[", "]", "$", "=", ",", "\n", ".", "", "+="]
            )
        try:
            assert isinstance(ours("".join(letters)), dict)
        except ConfigError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a0 = xxxxxxxxxx\n" + "".join(f"a{n + 1} = ${{a{n}}}${{a{n}}}\n" for n in range(60)),
            "expands past the limit",
        ),
        ("a0 = [1]\n" + "".join(f"a{n + 1} = [${{a{n}}}, ${{a{n}}}]\n" for n in range(28)), "expands past the limit"),
        ("a {" * 5000, "nested deeper than the limit"),
        ("a" + ".a" * 5000 + " = 1", "nested deeper than the limit"),
        ('include "self.conf"', "includes itself"),
        ('include url("http://example.com/a.conf")', "only files can be included"),
    ],
    ids=lambda value: value[:25],
)
def test_limits(text, message):
    Path("self.conf").write_text('include "self.conf"')
    with pytest.raises(ConfigError, match=message):
        ours(text)


def test_nesting_below_the_limit_is_read():
    assert "x" in str(ours("a {" * 28 + "b = x" + "}" * 28))
