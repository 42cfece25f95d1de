"""Limits on what is read, applied before memory runs out."""

from pathlib import Path

from sttm.model.errors import InputError

from ..system.free_memory import available

MAX_DOCUMENTS = 20_000_000
MAX_FILE_BYTES = 4 * 10**9
# Real tables shrink 3 to 30 times. Below the floor, no ratio does any harm.
MAX_EXPANSION, EXPANSION_FLOOR = 100, 4 * 10**8

_REMEDY = "Keep only the columns and sequences that you need."


class Allowance:
    """How far one file may expand as it is unpacked."""

    def __init__(self, path: Path) -> None:
        files = path.rglob("*") if path.is_dir() else [path]  # Spark writes Parquet as a folder.
        self.path, self.free = path, available()
        self.stored = sum(file.stat().st_size for file in files)
        self._require_within_limit(self.stored)

    def require(self, unpacked: int) -> None:
        if unpacked > max(EXPANSION_FLOOR, MAX_EXPANSION * self.stored):
            raise InputError(
                f"{self.path} expands from {self.stored / 1e6:,.1f} MB to at least "
                f"{unpacked / 1e6:,.0f} MB, past the limit of {MAX_EXPANSION} times its size. "
                "If it is a real table, save it as a plain CSV file."
            )
        self._require_within_limit(unpacked)
        if 2 * unpacked > self.free:
            raise out_of_memory(f"{self.path}, which expands to {unpacked / 1e6:,.0f} MB or more,")

    def _require_within_limit(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise InputError(
                f"{self.path} holds at least {size / 1e9:.1f} GB, "
                f"past the limit of {MAX_FILE_BYTES / 1e9:g} GB. {_REMEDY}"
            )


def require_room(source: str, documents: int) -> None:
    """Refuse more documents than the limit, or than there is memory left to sort."""
    if documents > MAX_DOCUMENTS:
        raise InputError(f"{source} is past the limit of {MAX_DOCUMENTS:,} documents. {_REMEDY}")
    if 80 * documents > available():
        raise out_of_memory(source)


def out_of_memory(source: str) -> InputError:
    return InputError(f"{source} is too large for the memory that is free. {_REMEDY}")
