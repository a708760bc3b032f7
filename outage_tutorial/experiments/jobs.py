"""What an experiment is made of: jobs that each return rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from .workers import Row


@dataclass(frozen=True)
class Job:
    """The call ``function(*arguments)``, which returns a list of rows (dicts).

    Attributes:
        function: A module-level function, so that another process can import it.
        arguments: Picklable values whose ``repr`` says everything about them.
        group: Jobs of one group run back to back in one worker, so they can share a cache.
    """

    function: Callable[..., list[Row]]
    arguments: tuple = ()
    group: Hashable = None

    def __call__(self) -> list[Row]:
        return self.function(*self.arguments)

    def __str__(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}{self.arguments!r}"


@dataclass(frozen=True)
class Experiment:
    """A table to compute, and how to draw it.

    Attributes:
        name: Names the table, its picture and the argument of ``reproduce``.
        jobs: Gives the jobs, from the number of retrainings and from how many predictors the
            workers train at once at each batch size.
        plot: Turns the table into a Matplotlib figure, if it has a picture.
        keep: Says which of the jobs' rows belong in this table, when jobs are shared.
    """

    name: str
    jobs: Callable[[int, dict[int, int]], Sequence[Job]]
    plot: Callable[[Any], Any] | None = None
    keep: Callable[[Row], bool] = lambda row: True


def draw(module: str, name: str, table: Any) -> Any:
    """Call a plot by its name, so that workers, which have no use for Matplotlib, never load it."""
    return getattr(import_module(f".{module}", __package__), name)(table)
