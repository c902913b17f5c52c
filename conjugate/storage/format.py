"""Posteriors as versioned JSON: the recipe of the prior, and the statistics of the data since.

docs/saving.md describes the format. Loading repeats the update, so the posterior comes back to the last bit.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from conjugate.beliefs import Belief, Reduced

FORMAT = "pymc-conjugate"
VERSION = 1
_KEYS = {"max_log_likelihood": "peak", "cholesky": "root"}  # where a file names a statistic otherwise


def save(post: Belief, path: str | os.PathLike[str]) -> None:
    """Write a prior or posterior to a JSON file. If that fails, a file that was there stays whole."""
    content = _describe(post)
    document = {"format": FORMAT, "version": VERSION, **content, "sha256": _checksum(content)}
    fields = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    replace_file(Path(path), "{\n" + ",\n".join(fields) + "\n}\n")


def read[B: Belief](path: str | os.PathLike[str], families: Mapping[str, type[B]]) -> B:
    """The prior or posterior in a file, which must be of one of these families."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved posterior: invalid JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not a saved posterior: expected JSON with "format": "{FORMAT}".')
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than the version {VERSION} that this release "
            "reads. Upgrade pymc-conjugate."
        )
    content = {key: document.get(key) for key in ("family", "prior", "data")}
    if version != VERSION or document.get("sha256") != _checksum(content):
        raise ValueError(f"{path} is damaged or was edited: its version or its checksum does not match.")
    try:
        return _rebuild(content, families)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{path} does not hold a posterior that this release can read: {error}") from None


def _describe(post: Belief) -> dict[str, Any]:
    if not type(post).__module__.startswith("conjugate.families."):
        raise ValueError(f"Only the library's own families can be saved, not {type(post).__name__}.")
    method, arguments = post.recipe
    stages: list[dict[str, Any]] = []
    while (data := post.data) is not None:
        stage = {
            "rows": int(data.count),
            "groups": _encode(data.groups),
            "labels": _encode(data.labels),
            "statistic": {_KEYS.get(name, name): _array(values) for name, values in data.statistic.arrays().items()},
        }
        stages.insert(0, stage)
        post = post.prior
    prior = {"method": method, "arguments": {name: _encode(value) for name, value in arguments.items()}}
    return {"family": type(post).__name__, "prior": prior, "data": stages}


def _rebuild[B: Belief](content: Mapping[str, Any], families: Mapping[str, type[B]]) -> B:
    if (family := families.get(content["family"])) is None:
        raise ValueError(f"there is no family {content['family']!r}.")
    method = content["prior"]["method"]
    if method not in (None, "uniform", "jeffreys", "reference"):
        raise ValueError(f"there is no prior {method!r}.")
    build: Callable[..., B] = family if method is None else getattr(family, method)
    post = build(**{name: _decode(value, families) for name, value in content["prior"]["arguments"].items()})
    for stage in content["data"]:
        groups, empty = _decode(stage["groups"]), post.no_data().statistic
        arrays = {name: _decode(stage["statistic"][_KEYS.get(name, name)]) for name in empty.arrays()}
        for name, values in empty.arrays().items():
            if np.shape(arrays[name]) != (*(() if groups is None else (len(groups),)), *np.shape(values)):
                raise ValueError(f"the shape of {name!r} does not fit the prior and the groups.")
        post = post.absorb(Reduced(type(empty)(**arrays), groups, _decode(stage["labels"]), stage["rows"]))
    return post


def _array(values: Any) -> dict[str, Any]:
    values = np.asarray(values, dtype=float)
    flat = values.ravel().tolist()
    for position in np.flatnonzero(~np.isfinite(values)):
        flat[position] = str(flat[position])  # JSON has no infinity
    return {"array": {"shape": list(values.shape), "values": flat}}


def _encode(value: Any) -> Any:
    """JSON's own scalars stay, tuples become lists, and anything else an object whose one key is its type."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if np.isfinite(value) else {"float": str(value)}
        case np.number() | np.bool_():
            return _encode(value.item())
        case tuple():
            return [_encode(item) for item in value]
        case np.ndarray():
            return _array(value)
        case dict():
            return {"mapping": _encode(tuple(value.items()))}
        case Belief():
            return {"prior": _describe(value)}
        case bytes():
            return {"bytes": value.hex()}
        case Decimal() | UUID():
            return {type(value).__name__.lower(): str(value)}
        case date() | time() if type(value) in (date, datetime, time):
            return {type(value).__name__: value.isoformat()}
        case timedelta() if type(value) is timedelta:
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
    return _encode_pandas(value)


def _encode_pandas(label: Any) -> dict[str, Any]:
    import pandas as pd

    if isinstance(label, pd.Timestamp | pd.Timedelta):
        return {f"pandas.{type(label).__name__}": [label.isoformat()]}
    if isinstance(label, pd.Period):
        return {"pandas.Period": [str(label.start_time), label.freqstr]}
    if isinstance(label, pd.Interval):
        return {"pandas.Interval": _encode((label.left, label.right, label.closed))}
    raise ValueError(
        f"The label {label!r} cannot be saved; expected text, numbers, dates, intervals or tuples of them."
    )


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "array": lambda body: np.array(body["values"], dtype=float).reshape(body["shape"])[()],
    "mapping": lambda pairs: dict(_decode(pairs)),
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "uuid": UUID,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
}


def _decode(value: Any, families: Mapping[str, type[Belief]] = {}) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, families) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, body),) = value.items()
    if kind == "prior":
        return _rebuild(body, families)
    if kind not in ("pandas.Timestamp", "pandas.Timedelta", "pandas.Period", "pandas.Interval"):
        return _DECODERS[kind](body)
    import pandas as pd

    return getattr(pd, kind.removeprefix("pandas."))(*_decode(body))


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def replace_file(path: Path, text: str) -> None:
    """Write beside the file and rename, so that the name always stands for a whole file."""
    target = path.resolve()  # a link keeps pointing at the file
    if target.exists() and not target.is_file():
        raise ValueError(f"`path` must name a regular file; {path} is not one.")
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
