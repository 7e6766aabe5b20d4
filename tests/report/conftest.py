import base64
import datetime as dt
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

import densitas

matplotlib.use("agg")


class Page(HTMLParser):
    """A page's tags, and its text inside and outside the plots."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.plotted, self.written = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.written).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(dict(attrs)["src"].partition(",")[2]))
            self.plotted += [text.text for text in svg.iterfind(".//{*}text")]
            self.tags |= {"svg"} | {own.tag.rpartition("}")[2] for own in svg.iter()} & {"script", "b"}

    def handle_data(self, data):
        self.written.append(data)


@pytest.fixture
def parse():
    return Page


@pytest.fixture
def page_of(tmp_path):
    def write(result, *arguments, **options):
        result.report(tmp_path / "page.html", *arguments, **options)
        return Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return write


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture(scope="session")
def awkward():
    """Simulated rows under awkward names. Row 18 has an impossible cell."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=240)
    first = z + 0.3 * rng.normal(size=240)
    first[17] = 25
    return pl.DataFrame(
        {
            "<script>x</script>": first,
            "$a^2$ \\frac{": np.where(z > -0.5, np.exp(z + 0.3 * rng.normal(size=240)), 0),
            "地域": np.array(["東京", "<b>&amp;", "$5 or $10"])[np.digitize(z, [-0.5, 0.5])],
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(k)) for k in rng.integers(300, size=240)],
            "gappy": np.where(rng.random(240) < 0.4, np.nan, 1e6 * rng.normal(size=240)),
            "id": [f"u{k}" for k in range(240)],
        }
    )


@pytest.fixture(scope="session")
def model(awkward):
    return densitas.fit(awkward, candidates=["independent", "mixture"], cv=3, random_state=7)
