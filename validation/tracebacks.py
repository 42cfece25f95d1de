"""Say in one line what a user's code raised, and where."""

from pathlib import Path
from traceback import walk_tb


def describe_error(error: BaseException) -> str:
    """Such as "raised IndexError (lda.py, line 12): list index out of range"."""
    place = ""
    for frame, line in walk_tb(error.__traceback__):
        file, module = Path(frame.f_code.co_filename), frame.f_globals.get("__name__", "")
        if "site-packages" not in file.parts and not module.startswith(("sttm.", "contextlib")):
            place = f" ({file.name}, line {line})"
    return f"raised {type(error).__name__}{place}: {error}"
