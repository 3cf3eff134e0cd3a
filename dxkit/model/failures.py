"""Find the inputs of a batch on which a model raises."""

from collections.abc import Callable, Iterator

from dxkit.errors import InputError, one_line


class ModelError(InputError):
    """A model raised on a batch. The cause is its own exception."""


class BatchSizeError(InputError):
    """A model takes the seeds, but answers only batches of some sizes.

    If it is a copy in a comparison, `pair` has the names of its original and of itself.
    """

    pair: tuple[str, str] | None = None


class FailedInputsError(InputError):
    """A model raises on some inputs, even alone. `rows` goes from each to what it raised."""

    def __init__(self, model: str, rows: dict[int, str]) -> None:
        super().__init__(model, rows)
        self.model, self.rows = model, rows

    def __str__(self) -> str:
        return self.about("an input")

    def about(self, name: str, row: int | None = None) -> str:
        raised = self.rows[min(self.rows) if row is None else row]
        return f"The model {self.model} raised {raised}, on {name}."


def blamed(
    error: ModelError,
    model: str,
    count: int,
    run: Callable[[slice], object],
    works: Callable[[], object],
) -> InputError:
    """The error to raise: one that names the rows, if they are the cause and the model is not.

    `run` calls the model on some of the `count` rows, and `works` on an input that it took before.
    """

    def failing(start: int, stop: int) -> Iterator[tuple[int, str]]:
        try:
            run(slice(start, stop))
        except ModelError as again:
            if stop - start == 1:
                yield start, one_line(again.__cause__ or again)
            else:
                yield from failing(start, middle := (start + stop) // 2)
                yield from failing(middle, stop)

    try:
        works()
    except ModelError:
        return error
    return FailedInputsError(model, rows) if (rows := dict(failing(0, count))) else error
