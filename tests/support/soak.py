import pytest


def short_and_long(names, short, long):
    """Parameters for a test's two forms. `make test` runs the short one, and `make soak` the long one."""
    forms = [each if isinstance(each, tuple) else (each,) for each in (short, long)]
    return pytest.mark.parametrize(
        names, [pytest.param(*forms[0], id="short"), pytest.param(*forms[1], id="long", marks=pytest.mark.soak)]
    )
