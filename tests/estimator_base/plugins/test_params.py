import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_base.plugins.params import parse_params, resolve_params
from trainer import ConfigError

DEFAULTS = {"rate": 0.1, "depth": 2, "name": "a", "on": True, "sizes": [8, 4], "free": None}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rate=1e-3, depth=1e3", {"rate": 0.001, "depth": 1000}),
        ("rate=.5", {"rate": 0.5}),
        ("name=12,on=False", {"name": "12", "on": False}),
        ("sizes=[1, 2],depth=3", {"sizes": [1, 2], "depth": 3}),
        ("sizes=7", {"sizes": [7]}),
        ("sizes=[]", {"sizes": []}),
        ("free=[a,2],extra=x=y", {"free": ["a", 2], "extra": "x=y"}),
        ('{"rate": 1, "name": "a,b"}', {"rate": 1.0, "name": "a,b"}),
    ],
)
def test_values_take_the_type_of_their_default(text, expected):
    assert repr(resolve_params(parse_params(text), DEFAULTS)) == repr(DEFAULTS | expected)


@pytest.mark.parametrize(
    "text", ["rate=fast", "rate=NaN", "rate=true", "depth=1.5", "on=maybe", "sizes=[1,b]"]
)
def test_a_value_of_the_wrong_type_is_named(text):
    with pytest.raises(ConfigError, match=f"{text.partition('=')[0]} must be .* like its default"):
        resolve_params(parse_params(text), DEFAULTS)


@given(
    st.fixed_dictionaries(
        {
            "rate": st.floats(allow_nan=False),
            "depth": st.integers(),
            "on": st.booleans(),
            "sizes": st.lists(st.integers()),
        }
    )
)
def test_both_spellings_give_back_the_values(values):
    pairs = ",".join(f"{name}={json.dumps(value)}" for name, value in values.items())
    for text in (pairs, json.dumps(values)):
        assert resolve_params(parse_params(text), DEFAULTS) == DEFAULTS | values
