import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

import dxkit
from dxkit_ray.connection import connected

log = logging.getLogger("dxkit.ray")

MOST_LOSSES = 3
PATIENCE = 120
# Results wait for those before them, so a slow task holds back at most this many for each worker.
AHEAD = 4


class Ray:
    """Workers are Ray actors. Without --cluster, Ray is started here, on the loopback address.

    threads: for each worker. By default they share this machine's; on a cluster, each has 1.
    gpus: how many each worker asks the cluster for.
    """

    def __init__(self, threads: int | None = None, gpus: float = 0) -> None:
        if gpus < 0 or (threads is not None and threads < 1):
            raise ValueError("threads must be 1 or more, and gpus 0 or more")
        self.threads, self.gpus = threads, gpus

    @contextmanager
    def workers(
        self, start: Callable[[], Any], count: int, address: str | None
    ) -> Iterator[Callable[[Iterable[Any]], Iterator[Any]]]:
        threads = self.threads or (1 if address else max(torch.get_num_threads() // count, 1))
        with connected(address, count * threads) as ray:
            for kind, each in (("CPU", threads), ("GPU", self.gpus)):
                if (has := ray.cluster_resources().get(kind, 0)) < count * each:
                    raise dxkit.InputError(
                        f"{count} workers need {count * each:g} of {kind}, and the cluster has "
                        f"{has:g}. Lower --workers."
                    )
            actor = ray.remote(_Actor).options(
                num_cpus=threads, num_gpus=self.gpus, scheduling_strategy="SPREAD"
            )
            crew = _Crew(ray, actor, _packed(ray, start), threads)
            try:
                crew.hire(count)
                yield crew.map
            finally:
                crew.dismiss()


def _packed(ray: Any, start: Callable[[], Any]) -> Any:
    try:
        return ray.put(ray.cloudpickle.dumps(start))
    except Exception as error:
        raise dxkit.InputError(
            f"The run cannot be sent to workers ({str(error)[:200]}). Name its models and "
            "components by specs, such as file.py:name, rather than as objects."
        ) from error


class _Actor:
    """Each method gives a result and an error: Ray would wrap one that is raised in its own."""

    def begin(self, start: bytes, threads: int) -> tuple[None, Exception | None]:
        from ray import cloudpickle

        torch.set_num_threads(threads)
        # The driver has given every warning about the run already.
        logging.getLogger("dxkit").setLevel(logging.ERROR)
        try:
            self._work = cloudpickle.loads(start)()
        except dxkit.InputError as error:
            return None, error
        except ImportError as error:
            return None, dxkit.InputError(f"A worker failed: {error}. Install that on every node.")
        return None, None

    def do(self, task: Any) -> tuple[Any, Exception | None]:
        try:
            return self._work(task), None
        except dxkit.InputError as error:
            return None, error


class _Crew:
    def __init__(self, ray: Any, actor: Any, start: Any, threads: int) -> None:
        self._ray, self._actor, self._begin = ray, actor, (start, threads)
        self._idle: list[Any] = []
        # What is awaited → its worker, and its task's number and the task, or None while it starts.
        self._busy: dict[Any, tuple[Any, tuple[int, Any] | None]] = {}
        self._lost: deque[tuple[int, Any]] = deque()
        self._losses = Counter[int | None]()

    def hire(self, count: int) -> None:
        for _ in range(count):
            self._start_one()
        while self._busy:
            self._hear({})

    def map(self, tasks: Iterable[Any]) -> Iterator[Any]:
        numbered, results, given, due = enumerate(tasks), dict[int, Any](), 0, 0
        self._losses.clear()
        while True:
            most = due + AHEAD * (len(self._idle) + len(self._busy))
            while self._idle and (self._lost or given < most):
                if not (job := self._lost.popleft() if self._lost else next(numbered, None)):
                    break
                worker, given = self._idle.pop(), max(given, job[0] + 1)
                self._busy[worker.do.remote(job[1])] = worker, job
            if due in results:
                yield results.pop(due)
                due += 1
            elif due == given and self._idle:
                return
            else:
                self._hear(results)

    def dismiss(self) -> None:
        for worker in (*self._idle, *(worker for worker, _ in self._busy.values())):
            self._ray.kill(worker)

    def _start_one(self) -> None:
        worker = self._actor.remote()
        self._busy[worker.begin.remote(*self._begin)] = worker, None

    def _hear(self, results: dict[int, Any]) -> None:
        """Wait for one worker. If it is lost, another is started, and its task goes to any."""
        while not (ready := self._ray.wait(list(self._busy), timeout=PATIENCE)[0]):
            if not any(job for _, job in self._busy.values()):
                log.warning("Still waiting for workers to start. Has a node room for them?")
        (answer,) = ready
        (worker, job), errors = self._busy.pop(answer), self._ray.exceptions
        try:
            result, refusal = self._ray.get(answer)
        except (errors.RayActorError, errors.OutOfMemoryError, errors.ObjectLostError) as error:
            self._losses[job and job[0]] += 1
            if self._losses[job and job[0]] >= MOST_LOSSES:
                raise dxkit.InputError(
                    f"{MOST_LOSSES} workers died at the same task, perhaps for want of memory. "
                    "Try fewer --workers, or a smaller --batch-size."
                ) from error
            log.warning("A worker was lost. Another takes its place.")
            self._ray.kill(worker)
            self._lost.extend([job] if job else [])
            return self._start_one()
        self._idle.append(worker)
        if refusal:
            raise refusal
        if job:
            results[job[0]] = result
        return None
