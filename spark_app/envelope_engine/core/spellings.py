"""How values are usually written as text. The patterns mean the same in Java and in RE2."""

INTEGER = r"[+-]?[0-9]+"

REAL = r"[+-]?(?:[0-9]+(?:[.][0-9]*)?|[.][0-9]+)(?:[eE][+-]?[0-9]+)?"

FLOATING = rf"{REAL}|NaN|[+-]?Inf(?:inity)?"

DATE = r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"

TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)? ?(?:Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)?"

TIMESTAMP = rf"{DATE}(?:[T ]{TIME})?"

BOOLEAN = "[tT][rR][uU][eE]|[fF][aA][lL][sS][eE]"


# Spark's default drops the microseconds.
TIMESTAMP_FORMAT = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"

# The value in the name of the folder of a partition of nulls.
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
