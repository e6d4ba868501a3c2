"""UPPER and LOWER. DuckDB maps each letter to one other, and Spark follows all of Unicode's rules."""

from itertools import chain

from envelope_engine.runtime.native.sql.coercion import function
from envelope_engine.runtime.native.sql.rules import unless, unproven
from envelope_engine.runtime.native.sql.strings import IS_ASCII
from envelope_engine.runtime.native.types import STRING

# DuckDB and Spark know different versions of Unicode. These blocks have gained cased letters in the latest ones.
NEW_LETTERS = "\u019b\u0264\u1c89\u1c8a\ua7cb-\ua7df\U00010d40-\U00010d8f\U00016ea0-\U00016edf"
# The letters that become several capitals, as ß does.
BLOCKS = (range(0xDF, 0x590), range(0x1E96, 0x2000), range(0xFB00, 0xFB18))
EXPANDING = [letter for letter in map(chr, chain(*BLOCKS)) if len(letter.upper()) > 1]
# A sigma is final after a cased letter and before none, not counting accents and apostrophes.
CASED = "A-Za-zµÀ-ÖØ-öø-ƺ\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5Ѐ-ҁ"
IGNORED = "''.:^`·\u2019\u0300-\u0344\u0384"
FINAL_SIGMA = f"([{CASED}][{IGNORED}]*)Σ([{IGNORED}]*(?:[^{CASED}{IGNORED}]|$))"


def _mapped(name: str, special: str) -> str:
    new = f"WHEN regexp_matches({{0}}, '[{NEW_LETTERS}]') THEN {unproven('the case of so new a letter', STRING)}"
    return f"{name}(CASE WHEN {IS_ASCII} THEN {{0}} {new} {special} ELSE {{0}} END)"


_capitals = f"string_split('{' '.join(letter + letter.upper() for letter in EXPANDING)}', ' ')"
_expanded = f"list_reduce({_capitals}, lambda text, pair: replace(text, pair[1], pair[2:]), {{0}})"
_expands = f"WHEN regexp_matches({{0}}, '[{''.join(EXPANDING)}]') THEN {_expanded}"
function("UPPER UCASE", [STRING], STRING, _mapped("upper", _expands))

_is_beside_others = f"contains({{0}}, 'Σ') AND regexp_matches({{0}}, '[^\\x00-\\x7f€«»{CASED}{IGNORED}]')"
_with_sigma = f"regexp_replace(replace({{0}}, 'İ', 'i\u0307'), '{FINAL_SIGMA}', '\\1ς\\2', 'g')"
_depends_on_neighbours = (
    f"WHEN {_is_beside_others} THEN {unproven('a sigma beside so unusual a letter', STRING)} "
    f"WHEN regexp_matches({{0}}, '[İΣ]') THEN {_with_sigma}"
)
function("LOWER LCASE", [STRING], STRING, _mapped("lower", _depends_on_neighbours))

_words = "list_transform(string_split(lower({0}), ' '), lambda e: upper(e[:1]) || e[2:])"
# Spark gives a few letters a title case of their own, and splits letters such as ß.
_is_usual = "regexp_full_match({0}, '[\\x00-\\x7fà-ÿÀ-Þ]*')"
_titled = unless(
    f"NOT {_is_usual}", "the title case of such letters", f"list_aggr({_words}, 'string_agg', ' ')", STRING
)
function("INITCAP", [STRING], STRING, _titled)
