import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densitas import DensitasError, Mixture
from densitas.table.conditions import parse_conditions

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "age": RNG.integers(20, 80, 300),
        "age in > 1 and more": RNG.normal(size=300),
        "claim": np.where(RNG.random(300) < 0.4, 0, RNG.gamma(2, size=300)),
        "music": RNG.choice(["rock and roll", "a, b", "<5"], 300),
    }
)
MODEL = Mixture(1).fit(FRAME).distribution_


def probability(*texts):
    return MODEL.probability(parse_conditions(MODEL.schema, texts))


@pytest.mark.parametrize(
    "text, event",
    [
        ("age >= 60", {"age": (60, None)}),
        ("age>60", {"age": (61, None)}),
        ("age > 60.5", {"age": (61, None)}),
        ("60 > age", {"age": (None, 59)}),
        ("40 <= age < 60", {"age": (40, 59)}),
        ("age between 40 and 60 and music == <5", {"age": (40, 60), "music": "<5"}),
        ("age >= 40 AND age != 41 and age < 43", {"age": [40, 42]}),
        ("age in 30, 31", {"age": [30, 31]}),
        ("age in > 1 and more <= -0.5", {"age in > 1 and more": (None, -0.5)}),
        ("music = rock and roll and age = 30", {"music": "rock and roll", "age": 30}),
        ('music not in "a, b",<5', {"music": "rock and roll"}),
        ("claim <= 0", {"claim": 0}),
    ],
)
def test_conditions_mean_their_events(text, event):
    assert 0 < probability(text) == pytest.approx(MODEL.probability(event), rel=1e-6)


def test_strict_ends_leave_out_a_point_mass():
    assert probability("claim > 0") == probability("claim != 0") == pytest.approx(1 - MODEL.probability({"claim": 0}))
    assert probability("claim >= 0") == pytest.approx(1)


def test_nothing_is_evaluated():
    with pytest.raises(DensitasError, match="takes a number"):
        probability("age > 30 + 30")


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(
        st.sampled_from([*FRAME.columns, *" <>=!,\"'()", " in ", " and ", " between ", "3", "inf", "nan", "1e999"])
        | st.text(max_size=3),
        max_size=7,
    )
)
def test_any_text_gives_a_probability_or_our_error(parts):
    try:
        assert 0 <= probability("".join(parts)) <= 1
    except DensitasError as error:
        assert str(error)
