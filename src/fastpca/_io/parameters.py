"""A model's settings as JSON, in the form that docs/file-format.md defines."""

from __future__ import annotations

import json
from collections.abc import Mapping
from math import isnan
from typing import Any

import numpy as np

from fastpca._io.column_names import names_from_json, names_to_json
from fastpca._solvers.column_rules import PER_COLUMN, given_numbers, is_given
from fastpca._solvers.native import Settings, check_settings
from fastpca._sources import names_of


def _plain(name: str, value: Any) -> Any:
    if name == "missing_values" and isnan(value):
        return None  # JSON has no NaN
    if name not in PER_COLUMN or not is_given(value):
        return value
    numbers = given_numbers(value, name).tolist()
    names = tuple(value) if isinstance(value, Mapping) else names_of(value, name)
    if names is None or len(set(names)) < len(names):  # repeated names can only be matched by position
        return numbers
    return {"names": json.loads(names_to_json(names)), "values": numbers}


def _restored(plain: Any) -> Any:
    if isinstance(plain, dict):
        return dict(zip(names_from_json(json.dumps(plain["names"])), map(float, plain["values"]), strict=True))
    return np.array(plain, np.float64) if isinstance(plain, list) else plain


def settings_to_json(settings: Settings) -> str:
    return json.dumps({name: _plain(name, value) for name, value in settings._asdict().items()})


def settings_from_json(text: str) -> Settings:
    return check_settings(Settings(*map(_restored, Settings(**json.loads(text)))))
