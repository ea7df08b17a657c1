import io
import shlex

import pytest
from support import dense_tables

import pomdp_learn as pl
from pomdp_learn.cli.main import main


def test_names_that_a_streams_encoding_lacks_are_spelled_out(monkeypatch):
    streams = {name: io.TextIOWrapper(io.BytesIO(), "cp1252") for name in ("stdout", "stderr")}
    for name, stream in streams.items():
        monkeypatch.setattr(f"sys.{name}", stream)
    model = pl.Model.build(
        states="abc", actions=["é待", "go"], observations="xy", **dense_tables(0)
    )
    monkeypatch.setattr("pomdp_learn.running.environment.built_in", lambda *_: model)
    main(["info", "tiger"])
    with pytest.raises(SystemExit):
        main(shlex.split("info é待.pomdp"))
    for stream in streams.values():
        stream.flush()
        assert b"\xe9\\u5f85" in stream.buffer.getvalue()
