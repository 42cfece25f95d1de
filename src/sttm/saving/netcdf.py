"""Arrays of any type to compressed netCDF variables that xarray reads, and back exactly."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from h5py import string_dtype
from numpy.typing import NDArray

from sttm.model.errors import InputError
from sttm.model.parts.part import Arrays

Variable = tuple[tuple[str, ...], NDArray[Any]]  # axes and values

_COMPRESSED = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
_NOT_NETCDF_TEXT = re.compile("[\0\ud800-\udfff]")
_TIME_UNITS = {
    "D": "days",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}


def write(root: Any, variables: Iterable[tuple[str, Variable]]) -> int:
    """Add variables under an h5netcdf group, by their paths, and return their checksum."""
    total = 0
    for path, (axes, values) in variables:
        total ^= checksum(path, values)
        *folders, name = path.split("/")
        group = root
        for folder in folders:
            group = group.groups[folder] if folder in group.groups else group.create_group(folder)
        for axis, size in zip(axes, values.shape, strict=True):
            if axis not in group.dimensions:
                group.dimensions[axis] = size
        stored, attributes = _encoded(values)
        options = {"dtype": string_dtype()} if stored.dtype == object else _COMPRESSED
        group.create_variable(name, axes, data=stored, **options).attrs.update(attributes)
    return total


def read(group: Any) -> Arrays:
    """Every variable under an h5netcdf group, by its path."""
    arrays = {name: _decoded(found[...], found.attrs) for name, found in group.variables.items()}
    for folder, child in group.groups.items():
        arrays |= {f"{folder}/{path}": values for path, values in read(child).items()}
    return arrays


def checksum(path: str, values: NDArray[Any]) -> int:
    """HDF5 keeps no checksum of text, and reads a lost chunk as zeros."""
    is_text = values.dtype == object
    content: Any = to_json(values).encode() if is_text else values.ravel().view(np.uint8)
    return zlib.crc32(content, zlib.crc32(f"{path} {values.dtype.name} {values.shape}".encode()))


def to_json(value: Any) -> str:
    return json.dumps(value, default=_plain)


def _encoded(values: NDArray[Any]) -> tuple[NDArray[Any], dict[str, str]]:
    kind, attributes = values.dtype.kind, {"numpy_dtype": values.dtype.str}
    if kind in "iuf":
        return values, {}
    if kind in "mM":
        if unit := _TIME_UNITS.get(np.datetime_data(values.dtype)[0]):
            attributes["units"] = unit + " since 1970-01-01" * (kind == "M")
        return values.astype(np.int64), attributes
    items = values.tolist()
    if not all(isinstance(item, str) for item in items) or _NOT_NETCDF_TEXT.search("".join(items)):
        items, attributes["each_item"] = list(map(to_json, items)), "json"
    return np.array(items, object), attributes


def _decoded(stored: NDArray[Any], attributes: Mapping[str, Any]) -> NDArray[Any]:
    if stored.dtype == object:
        parse = json.loads if "each_item" in attributes else bytes.decode
        stored = np.fromiter(map(parse, stored), object)
    return stored.astype(attributes.get("numpy_dtype", stored.dtype), copy=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(f"Cannot save {value!r:.60}: ids and times must be numbers, dates or text.")
