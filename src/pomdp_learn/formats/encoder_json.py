"""Labels, columns and encoders as JSON, each read by one function and written by the next."""

from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core.errors import unknown
from pomdp_learn.data.alphabet import Alphabet, name_of, plain
from pomdp_learn.data.columns import Column
from pomdp_learn.data.validation import check_alphabet
from pomdp_learn.formats.json_parts import Part
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import (
    FINITE,
    MISSING,
    Feature,
    Groups,
    LabelScores,
    Reading,
    Thresholds,
    WeightedSum,
)

NUMBER = "number"
UNBOUNDED = -1e300, 1e300
"""The range of a column in which no reading is strange."""

_FLAGS = "open_ended", "catch_all"


def read_labels(part: Part) -> Alphabet:
    """A list is some of the labels, and an object all of them, as names with their values."""
    if isinstance(part.value, list):
        with part.blamed():
            return Alphabet.of(part.value, open_ended=True)
    if not isinstance(part.value, dict):
        raise part.error("expected a [list] of labels, or an {object} of names and their values")
    if "names" not in (named := part.of(dict)):
        with part.blamed():
            return Alphabet(tuple(named), tuple(map(plain, named.values())))
    fields = part.fields(["names", "values"], ["form", "parts", *_FLAGS])
    names, values = (fields[key].of(list) for key in ("names", "values"))
    flags = {flag: fields[flag].of(bool) for flag in _FLAGS if flag in fields}
    flags["parts"] = tuple(item.of(str) for item in fields.get("parts", Part([])).items())
    with part.blamed():
        labels = Alphabet(tuple(names), plain(values), plain(named.get("form")), **flags)
        check_alphabet("labels", labels)
    return labels


def labels_json(labels: Alphabet) -> Any:
    if labels.form is None and not (labels.catch_all or labels.parts):
        if labels.open_ended and labels.names == tuple(map(name_of, labels.values)):
            return list(labels.values)
        if not labels.open_ended and "names" not in labels.names:
            return dict(zip(labels.names, labels.values, strict=True))
    more = {key: getattr(labels, key) for key in ("form", "parts", *_FLAGS) if getattr(labels, key)}
    return {"names": list(labels.names), "values": list(labels.values), **more}


def read_columns(part: Part, places: Part) -> tuple[Column, ...]:
    """`places` says where an environment puts the columns that were renamed."""
    columns, renamed = [], places.fields([], part.of(dict))
    for name, kind in part.entries().items():
        if isinstance(kind.value, str) and kind.value != NUMBER:
            raise kind.error(f'expected "{NUMBER}" or a list of labels, not {kind.value!r}')
        place = renamed[name].of(str) if name in renamed else None
        columns.append(Column(name, None if kind.value == NUMBER else read_labels(kind), place))
    return tuple(columns)


def columns_json(columns: tuple[Column, ...]) -> dict[str, Any]:
    """The keys "columns" and, if there are any, "places"."""
    return {
        "columns": {c.name: labels_json(c.labels) if c.labels else NUMBER for c in columns},
        "places": {c.name: c.place for c in columns if c.place not in (None, c.name)} or None,
    }


def read_encoder(part: Part, columns: tuple[Column, ...]) -> Encoder:
    fields = part.fields(["features", "symbols"], ["ranges"])
    places = {column.name: at for at, column in enumerate(columns)}
    features = tuple(_read_feature(item, columns, places) for item in fields["features"].items())
    ranges = np.tile(UNBOUNDED, (len(columns), 1))
    for name, ends in fields["ranges"].entries().items() if "ranges" in fields else ():
        ranges[Part(name, ends.place).among("column", places)] = ends.numbers(2)
    sizes = np.array([feature.size for feature in features])
    bins = [row.indices(sizes, len(sizes), MISSING) for row in fields["symbols"].items()]
    combinations = np.array(bins, np.int32).reshape(len(bins), len(sizes))
    with part.blamed():
        encoder = Encoder(columns, features, combinations, ranges)
        encoder.validate()
    return encoder


def encoder_json(encoder: Encoder) -> dict[str, Any]:
    ranges = zip(encoder.columns, encoder.ranges.tolist(), strict=True)
    return {
        "features": list(map(_feature_json, encoder.features)),
        "symbols": encoder.combinations.tolist(),
        "ranges": {column.name: ends for column, ends in ranges if column.name in encoder.used},
    }


def _read_feature(part: Part, columns: tuple[Column, ...], places: dict[str, int]) -> Feature:
    feature: Feature
    if "terms" in part.of(dict):
        feature = _read_sum(part, columns, places)
    elif "groups" in part.value:
        fields = part.fields(["column", "groups"], ["catch_all"])
        column = columns[fields["column"].among("column", places)]
        groups = [read_labels(group) for group in fields["groups"].items()]
        names = tuple(name for group in groups for name in group.names)
        values = tuple(value for group in groups for value in group.values)
        catch_all = "catch_all" in fields and fields["catch_all"].of(bool)
        with part.blamed():
            labels = Alphabet(names, values, catch_all=catch_all)
            _check_members(labels, column)
        sizes = list(map(len, groups))
        feature = Groups(column.name, labels, np.repeat(np.arange(len(sizes)), sizes).astype("i4"))
    else:
        fields = part.fields(["column", "thresholds"])
        feature = Thresholds(_numeric(fields["column"], columns, places), _cuts(fields))
    with part.blamed():
        feature.validate()
    return feature


def _feature_json(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, Thresholds):
        return {"column": feature.column, "thresholds": feature.cuts.tolist()}
    if isinstance(feature, WeightedSum):
        return _sum_json(feature)
    members: list[list[tuple[str, Any]]] = [[] for _ in range(feature.size)]
    for at, group in enumerate(feature.groups.tolist()):
        members[group].append((feature.values.names[at], feature.values.values[at]))
    groups = [Alphabet(*zip(*group, strict=True)) for group in members]
    unnamed = feature.values.names == tuple(map(name_of, feature.values.values))
    return {
        "column": feature.column,
        "groups": [labels_json(replace(group, open_ended=unnamed)) for group in groups],
        **({"catch_all": True} if feature.values.catch_all else {}),
    }


def _read_sum(part: Part, columns: tuple[Column, ...], places: dict[str, int]) -> WeightedSum:
    fields = part.fields(["name", "terms", "thresholds"], ["offset"])
    items, terms = fields["terms"].items(), list[Reading | LabelScores]()
    weights, means, fill = np.zeros(len(items)), np.zeros(len(items)), np.zeros((len(items),) * 2)
    for at, item in enumerate(items):
        if "scores" in item.of(dict):
            own = item.fields(["column", "weight", "labels", "scores"], ["mean", "fill"])
            column, labels = own["column"].among("column", places), read_labels(own["labels"])
            with own["labels"].blamed():
                _check_members(labels, columns[column])
            scores = own["scores"].numbers(len(labels))
            terms.append(LabelScores(columns[column].name, labels, scores))
        else:
            own = item.fields(["column", "weight"], ["within", "centre", "mean", "fill"])
            low, high = own["within"].numbers(2).tolist() if "within" in own else (-FINITE, FINITE)
            centre = own["centre"].number() if "centre" in own else None
            terms.append(Reading(_numeric(own["column"], columns, places), low, high, centre))
        with item.blamed():
            terms[-1].validate()
        weights[at], means[at] = own["weight"].number(), own.get("mean", Part(0)).number()
        fill[at] = own["fill"].numbers(len(items)) if "fill" in own else 0
    name, offset = fields["name"].of(str), fields.get("offset", Part(0)).number()
    return WeightedSum(name, tuple(terms), weights, offset, means, fill, _cuts(fields))


def _sum_json(feature: WeightedSum) -> dict[str, Any]:
    terms = []
    for at, term in enumerate(feature.terms):
        own: dict[str, Any] = {"column": term.column, "weight": float(feature.weights[at])}
        if isinstance(term, LabelScores):
            own |= {"labels": labels_json(term.values), "scores": term.scores.tolist()}
        else:
            is_bounded = (term.low, term.high) != (-FINITE, FINITE)
            own |= {"within": [term.low, term.high]} if is_bounded else {}
            own |= {} if term.centre is None else {"centre": term.centre}
        terms.append(own | {"mean": float(feature.means[at]), "fill": feature.fill[at].tolist()})
    cuts = feature.cuts.tolist()
    return {"name": feature.name, "thresholds": cuts, "offset": feature.offset, "terms": terms}


def _cuts(fields: dict[str, Part]) -> Any:
    cuts = fields["thresholds"].numbers()
    if (cuts[1:] <= cuts[:-1]).any():
        raise fields["thresholds"].error("each must be greater than the one before")
    return cuts


def _numeric(name: Part, columns: tuple[Column, ...], places: dict[str, int]) -> str:
    column = columns[name.among("column", places)]
    if column.labels:
        raise name.error(f"the column {column.name!r} holds labels, and numbers are needed here")
    return column.name


def _check_members(labels: Alphabet, column: Column) -> None:
    for value in labels.values[: len(labels) - labels.catch_all]:
        if column.labels:
            column.labels.index(value, f"label of {column.name}")
        elif not isinstance(value, int | float):
            raise unknown(f"value of {column.name}", value, ["numbers"])
