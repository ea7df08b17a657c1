import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import uniform_policy

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet

HOSTILE = ['a" ]; x [label="', "<b>&amp;\\N", "\x1b[2J"]


def hostile():
    choices = np.array([[0.5, 0.3, 0.2]])
    return replace(uniform_policy("tiger"), actions=Alphabet.of(HOSTILE), choices=choices)


def test_text_reads_as_the_policy_acts():
    text = pl.describe(pl.distil(pl.solve("tiger", continuing=True).policy).controller)
    assert text.startswith("start\n    any -> 0\nnode 0: listen\n    tiger-left -> ")
    assert text.count("node ") == 5


def test_labels_cannot_drive_the_terminal():
    assert "\x1b" not in pl.describe(hostile())


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_labels_stay_text_in_a_drawing():
    pl.draw(hostile(), "graph.svg")
    shown = "".join(ElementTree.fromstring(Path("graph.svg").read_bytes()).itertext())
    assert HOSTILE[0] in shown
    assert HOSTILE[1] in shown


def test_a_picture_without_graphviz_says_what_is_missing(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(pl.PomdpError, match="Graphviz"):
        pl.draw(uniform_policy("tiger"), "graph.png")
