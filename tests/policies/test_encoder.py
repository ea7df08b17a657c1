import pickle
from dataclasses import replace

import numpy as np
import pytest

from pomdp_learn.core import archive
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Groups, LabelScores, Reading, Thresholds, WeightedSum

SITES = Alphabet.of(["north", "east", "south", "west"], open_ended=True)
COLUMNS = (Column("site", SITES), Column("vibration"), Column("load"), Column("noise"))
SCORE = WeightedSum(
    "score",
    (
        Reading("vibration", 0.0, 6.0),
        Reading("load", -2.0, 2.0, centre=0.5),
        LabelScores("site", Alphabet.of(["north", "east"]), np.array([0.0, 1.5])),
    ),
    weights=np.array([1, -0.5, 1]),
    offset=-3.0,
    means=np.array([3, 1, 0.5]),
    fill=np.array([[0, 0.4, 0.1], [0.3, 0, 0], [0.1, 0, 0]]),
    cuts=np.array([-1, 0, 0.5]),
)


def rows(*cells, columns=COLUMNS):
    return ObservationTable(columns, np.array(cells, float))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    cells = np.c_[rng.integers(4, size=900), (rng.normal(size=(900, 3)) + [3, 0, 0]).round(1)]
    return rows(*np.where(rng.random(cells.shape) < 0.15, np.nan, cells))


@pytest.fixture(scope="module")
def plain(table):
    features = Thresholds("vibration", np.array([2.5, 3.2])), Groups.of_distinct(table, "site")
    return Encoder.of(features, table)


def test_symbols_are_named_by_what_they_hold(plain):
    symbols = plain.encode(rows([0, 3.2, 0, 0], [1, 3.21, 0, 0], [np.nan, np.nan, 0, 0]))
    assert [plain.symbols.names[symbol] for symbol in symbols] == [
        "2.5 < vibration <= 3.2 and site = north",
        "vibration > 3.2 and site = east",
        "vibration is missing and site is missing",
    ]
    assert (plain.used, plain.ignored) == (("site", "vibration"), ("load", "noise"))


def test_a_sum_clips_and_fills():
    totals = SCORE.totals(rows([1, 9, -1, 0], [0, 4, np.nan, 0], [3, np.nan, np.nan, 0]))
    np.testing.assert_allclose(totals, [6 - 0.75 + 1.5 - 3, 4 - 0.5 * 1.3 - 3, np.nan])
    assert SCORE.formula == "vibration - 0.5 |load - 0.5| + site[east: 1.5] - 3"


def test_one_row_is_encoded_as_many_are(table, plain, tmp_path):
    encoder = Encoder.of((SCORE, *plain.features), rows(*table.cells[:60]))
    symbols = encoder.encode(table).tolist()
    assert [encoder.encode_row(cells) for cells in table.cells] == symbols
    archive.save(tmp_path / "saved", "encoder", encoder)
    for copy in archive.load(tmp_path / "saved", "encoder"), pickle.loads(pickle.dumps(encoder)):
        assert [copy.encode_row(cells) for cells in table.cells] == symbols


def test_columns_are_matched_by_name_and_labels_by_value(plain):
    columns = Column("vibration"), Column("site", Alphabet.of(["moon", "east"]))
    other = rows([4, 1], [4, 0], columns=columns)
    assert plain.encode(other).tolist() == [plain.encode_row([1, 4, 0, 0]), UNKNOWN]
    with pytest.raises(PomdpError, match="column 'site' is needed"):
        plain.encode(rows([4], columns=columns[:1]))


def test_a_new_combination_gives_the_nearest_symbol_or_a_new_one():
    seen = rows([0, 1, 0, 0], [0, 5, 0, 0], [1, 2, 0, 0])
    features = Thresholds("vibration", np.arange(1.5, 5)), Groups.of_distinct(seen, "site")
    encoder, new = Encoder.of(features, seen), rows([0, 4, 0, 0], [1, 5, 0, 0], [2, 1, 0, 0])
    before = encoder.encode(seen).tolist()
    assert encoder.encode(new).tolist() == [before[1], before[2], UNKNOWN]
    extended = encoder.extended(new)
    assert extended.encode(seen).tolist() == before
    assert sorted(extended.encode(new)) == [3, 4, 5]
    assert extended.symbols.names[:3] == encoder.symbols.names


def test_far_readings_and_new_labels_are_outside():
    seen = rows([0, 1, 0, 0], [1, 5, 0, 0])
    encoder = Encoder.of(
        [Thresholds("vibration", np.ones(1)), Groups.of_distinct(seen, "site")], seen
    )
    new = rows([0, 5.5, 99, 0], [0, 7, 0, 0], [0, -1, 0, 0], [2, 3, 0, 0], [0, np.nan, 0, 0])
    assert encoder.outside(new).tolist() == [False, True, True, True, True]


def test_conditions_are_short(table, plain):
    site, vibration = table.cells.T[:2]
    symbols = plain.encode(table)
    for chosen, text in (
        ((vibration > 3.2) & (site < 2), "vibration > 3.2 and site in {north, east}"),
        (~(vibration > 3.2), "(vibration <= 3.2 or missing)"),
        (site > 0, "site != north"),
        ((vibration <= 2.5) | (site == 3), "vibration <= 2.5, or site = west"),
    ):
        assert sorted(plain.condition(symbols[chosen]).split(", or ")) == sorted(
            text.split(", or ")
        )


def test_wide_rows_each_get_a_symbol():
    cells = np.random.default_rng(0).integers(3, size=(500, 150))
    wide = rows(*cells, *cells, columns=tuple(Column(f"cell{i}") for i in range(150)))
    symbols = Encoder.of_distinct(wide, [column.name for column in wide.columns]).encode(wide)
    assert len(set(symbols)) == 500 and (symbols[:500] == symbols[500:]).all()


@pytest.mark.parametrize("damage", [lambda bins: bins + 3, lambda bins: bins[[0, 0]]])
def test_a_damaged_encoder_is_refused(plain, damage):
    with pytest.raises(PomdpError):
        replace(plain, combinations=damage(plain.combinations)).validate()
