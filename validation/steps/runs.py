"""One run of a step, whose random choices follow a script."""

from collections.abc import Callable, Sequence
from math import isclose
from typing import Any, NamedTuple, NoReturn


class Stop(BaseException):
    """Ends a run. A step's own `except Exception` lets it through."""


class Refusal(Stop):
    """The step cannot be enumerated. The text goes on from "The step"."""


class Unrepeatable(Stop):
    """The same choices did not give the same run."""


class Choice(NamedTuple):
    option: int
    probability: float
    compares: bool  # whether it settles a comparison of a uniform draw


Script = tuple[Choice, ...]


class Run:
    """Follows its script. A subclass says what happens past the end of it.

    Attributes:
        taken: The choices so far.
        uniforms: The uniform draws so far.
        numbers: If given, plain floats to hand out for uniform draws.
        log: If a list, it gets the method, line and result of each draw.
        stopped: What ended the run, kept since NumPy or a bare `except` may swallow it.
    """

    def __init__(self, script: Script) -> None:
        self.script = script
        self.taken: list[Choice] = []
        self.uniforms: list[Any] = []
        self.numbers: list[float] | None = None
        self.log: list[tuple[str, int, Any]] | None = None
        self.stopped: Stop | None = None

    @property
    def replaying(self) -> bool:
        return len(self.taken) < len(self.script)

    def choose(self, probabilities: Sequence[float], compares: bool = False) -> int:
        """One of the options, which have these probabilities."""
        if self.stopped:
            raise self.stopped
        if self.replaying:
            choice = self.script[len(self.taken)]
            known = choice.option < len(probabilities)
            if not (known and isclose(probabilities[choice.option], choice.probability)):
                self.stop(Unrepeatable())
        else:
            choice = self.pick([Choice(k, p, compares) for k, p in enumerate(probabilities) if p])
        self.taken.append(choice)
        return choice.option

    def stop(self, reason: Stop) -> NoReturn:
        self.stopped = self.stopped or reason
        raise self.stopped

    def pick(self, choices: list[Choice]) -> Choice:
        self.stop(Unrepeatable())

    def begin(self, values: dict[str, Any], driver: Callable[..., Any]) -> None:
        """Called as `driver` starts the last of the run's steps."""

    def pause(self, call: tuple[Any, ...]) -> None:
        """Called as the step enters a method of its generator."""
