"""The figures of the design criterion show their tables, and users' names as text."""

import pandas as pd
import pytest
from bokeh.embed import components
from bokeh.layouts import column
from bokeh.resources import INLINE

from hmwidgets.plots import designs

NAME = "</script><b>$$x$$"
TERMS = {"psi": [0.1, 0.4], "psi1": [0.38, 0.7], "psi2": [0.29, 0.3], "psi3": [0.3, 0.3]}
RANKING = pd.DataFrame(TERMS | {"psi_se": 0.01}, ["optimal", NAME])


def test_each_bar_of_a_ranking_ends_at_psi():
    ends = designs.design_ranking(RANKING).renderers[1].data_source.data["right"]
    assert ends == pytest.approx(RANKING.psi.to_numpy())


def test_every_figure_is_drawn(page, tmp_path):
    chances = pd.DataFrame({NAME: [1.0, 2.0], "kind": ["u", "v"]} | TERMS)
    figures = [
        designs.design_ranking(RANKING),
        designs.design_maps(chances, NAME, "kind", chances[:1]),
        designs.wave_size_curve(pd.DataFrame({"optimal": [0.5, 0.1]}, [0, 10])),
        designs.budget_splits(pd.DataFrame({"misclassified": 0.1, "se": 0.01}, ["5 + 5"])),
    ]
    path = tmp_path / "figures.html"
    # As in a report. file_html would also ask for the scripts of Panel, if a test had imported it.
    script, place = components(column(figures))
    libraries = "".join(f"<script>{source}</script>" for source in INLINE.js_raw)
    path.write_text(f"<meta charset=utf-8>{libraries}{place}{script}", "utf-8")
    page.goto(path.as_uri())
    page.wait_for_function("() => window.Bokeh?.documents[0]?.is_idle")
    assert page.locator(".bk-Figure").count() == 7
