"""Marks for `gpu-native record` and `gpu-native serve`.

    import gpu_native

    for batch in loader:
        with gpu_native.span("forward"):
            ...
        gpu_native.step()

`record` puts this file on PYTHONPATH. It needs only Python 3.8, and can be copied into a project.
Marks never block or raise, whether the sidecar is slow, dead or absent.

SPDX-License-Identifier: Apache-2.0
"""

from __future__ import annotations

import _thread
import atexit
import functools
import itertools
import json
import os
import socket
import sys
import time
import weakref
from collections import deque
from typing import Any, Callable, Sequence, TypeVar, Union, cast

__all__ = ["hook_optimizer", "instant", "phase", "span", "start", "step"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Sync = Union[bool, Callable[[], object]]

_MOST_WAITING_BYTES = 16 << 20
# Up to 100 marks in a burst, and 10 a second, are sent one by one.
_SEND_PRICE_NS = 100_000_000
_SEND_CREDIT_NS = 100 * _SEND_PRICE_NS
_BATCH_SECONDS = 0.1
_BATCH_MARKS = 256
_IDLE_BATCHES = 20
_RETRY_SECONDS = 1.0
# At exit, what is left is sent for as long as the sidecar keeps taking it.
_EXIT_PATIENCE_SECONDS = 0.25
# Steps of other optimizers, after which the one that marks steps is taken to have stopped.
_MOST_PASSED_OVER = 10
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


def _rank() -> int | None:
    if os.environ.get("RANK", "").isdecimal():
        return int(os.environ["RANK"])
    distributed = sys.modules.get("torch.distributed")
    if getattr(distributed, "is_initialized", bool)():
        return int(cast(Any, distributed).get_rank())
    task = os.environ.get("SLURM_PROCID", "")
    return int(task) if task.isdecimal() else None


def _job() -> str:
    get = os.environ.get
    if get("GPU_NATIVE_JOB"):
        return os.environ["GPU_NATIVE_JOB"]
    # torchrun's default id is the same for every job.
    if get("TORCHELASTIC_RUN_ID", "") not in ("", "none"):
        return os.environ["TORCHELASTIC_RUN_ID"]
    if get("MASTER_PORT"):
        return f"{get('MASTER_ADDR', '')}:{get('MASTER_PORT')}"
    if get("SLURM_JOB_ID") and get("SLURM_STEP_ID"):
        return f"{get('SLURM_JOB_ID')}.{get('SLURM_STEP_ID')}"
    parent: Any = getattr(sys.modules.get("multiprocessing"), "parent_process", bool)()
    launcher = parent.pid if parent else os.getppid() if get("RANK") else _first_pid
    return "/".join(filter(None, (get("SLURM_JOB_ID"), f"pid-{launcher}")))


def _live() -> bool:
    """False without a sidecar, and in code that torch.compile traces, which a mark would break."""
    compiler = sys.modules.get("torch.compiler")
    if compiler is not None and getattr(compiler, "is_dynamo_compiling", bool)():
        return False
    return _connection.socket is not None or _connection.ready()


@functools.lru_cache(maxsize=1024)
def _head(mark: str, name: str) -> bytes:
    """A mark's line up to its number: that of the step, or else an id."""
    rest = '"step"' if mark == "step" else f'"name":{json.dumps(name)},"id"'
    return f'{{"mark":"{mark}",{rest}:'.encode()


class _Connection:
    """One for each process. Any thread may send, and so may a signal handler.

    A mark is sent at once, so that a crash loses none. But a send wakes the sidecar, which takes
    tens of microseconds, so while marks come fast a thread sends them in batches.
    """

    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        self.retry_at = 0.0
        self.origin = b""
        # Encoded only when sent, which costs least for many at a time.
        self.queued: deque[tuple[str, str, int, int, bytes]] = deque()
        self.unsent = bytearray()
        self.dropped = 0
        self.batching = False
        self.paid_until = 0
        # Never waited for: whoever holds it also sends what others have queued.
        self.sending = _thread.allocate_lock()

    def ready(self) -> bool:
        if self.socket is None and time.monotonic() >= self.retry_at:
            self._connect()
            self.retry_at = time.monotonic() + _RETRY_SECONDS
        return self.socket is not None

    def _connect(self) -> None:
        path = os.environ.get("GPU_NATIVE_MARKS")
        if not path:
            return
        try:
            candidate = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        except (OSError, AttributeError):
            return
        try:
            candidate.setblocking(False)
            candidate.connect(path)
        except (OSError, ValueError):
            candidate.close()
            return
        origin = {"job": _job(), "pid": os.getpid(), "rank": _rank()}
        self.origin = b"," + json.dumps(origin, separators=(",", ":"))[1:].encode() + b"\n"
        if self.socket is None:
            self.socket = candidate
        else:
            # Another thread was faster.
            candidate.close()

    def send(self, mark: str, name: str, number: int) -> None:
        now = time.monotonic_ns()
        self.queued.append((mark, name, number, now, _phase_field))
        if self.batching and len(self.queued) < _BATCH_MARKS:
            return
        self.flush()
        if self.batching:
            return
        self.paid_until = max(self.paid_until, now) + _SEND_PRICE_NS
        if self.unsent or self.paid_until > now + _SEND_CREDIT_NS:
            self._begin_batching()

    def _begin_batching(self) -> None:
        self.batching = True
        try:
            # Not `threading`, whose start takes locks and waits.
            _thread.start_new_thread(self._send_batches, ())
        except RuntimeError:
            self.batching = False

    def _send_batches(self) -> None:
        idle = 0
        while idle < _IDLE_BATCHES:
            time.sleep(_BATCH_SECONDS)
            idle = 0 if self.queued or self.unsent else idle + 1
            self.flush()
        self.batching = False
        self.flush()

    def flush(self) -> None:
        while self.sending.acquire(False):
            try:
                self._encode_queued()
                if self.socket is not None and self.unsent:
                    del self.unsent[: self.socket.send(self.unsent, _SEND_FLAGS)]
            except BlockingIOError:
                pass
            except OSError:
                self.close()
            finally:
                self.sending.release()
            if not self.queued:
                return

    def _encode_queued(self) -> None:
        queued, unsent = self.queued, self.unsent
        while queued:
            mark, name, number, t_ns, fields = queued.popleft()
            if len(unsent) > _MOST_WAITING_BYTES:
                self.dropped += 1
                continue
            if self.dropped:
                fields += b',"dropped":%d' % self.dropped
                self.dropped = 0
            unsent += b'%b%d,"t_ns":%d%b%b' % (_head(mark, name), number, t_ns, fields, self.origin)

    def close(self) -> None:
        lost, self.socket = self.socket, None
        self.unsent = bytearray()
        try:
            if lost is not None:
                lost.close()
        except OSError:
            pass


_first_pid = os.getpid()
_connection = _Connection()
_ids = itertools.count(1)
_last_step = 0
_steps_by_hand = False
_phase_span: span | None = None
_phase_field = b""
_optimizer_hook: object = None


def _synchronize(sync: _Sync) -> None:
    if callable(sync):
        sync()
        return
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is not None and cuda.is_initialized():
        cuda.synchronize()


class span:
    """A named stretch of time, as a context manager or a decorator.

    GPU work is asynchronous, so a span times only its launch. With `sync=True`, both edges wait for
    PyTorch's current CUDA device; `sync` can also be a function that waits. Without a sidecar,
    nothing waits.
    """

    __slots__ = ("name", "_sync", "_open")

    def __init__(self, name: str, *, sync: _Sync = False) -> None:
        self.name = str(name)
        self._sync = sync
        self._open: list[tuple[socket.socket | None, int]] = []

    def __enter__(self) -> span:
        if not _live():
            self._open.append((None, 0))
            return self
        if self._sync:
            _synchronize(self._sync)
        number = next(_ids)
        _connection.send("begin", self.name, number)
        self._open.append((_connection.socket, number))
        return self

    def __exit__(self, error_type: object = None, *_: object) -> None:
        begun_on, number = self._open.pop()
        # After a fork or a reconnection, its beginning is on another connection.
        if begun_on is not None and begun_on is _connection.socket:
            if self._sync and error_type is None:
                _synchronize(self._sync)
            _connection.send("end", self.name, number)

    def __call__(self, function: _Function) -> _Function:
        import inspect

        def plain(*args: Any, **kwargs: Any) -> Any:
            with span(self.name, sync=self._sync):
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with span(self.name, sync=self._sync):
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with span(self.name, sync=self._sync):
                return (yield from function(*args, **kwargs))

        wrapper = generator if inspect.isgeneratorfunction(function) else plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        return cast(_Function, functools.wraps(function)(wrapper))


def _mark_step(number: int | None, sync: _Sync) -> None:
    global _last_step
    _last_step = _last_step + 1 if number is None else int(number)
    if _connection.ready():
        if sync:
            _synchronize(sync)
        _connection.send("step", "", _last_step)


def step(number: int | None = None, *, sync: _Sync = False) -> None:
    """Marks the end of a training step. The default number is one more than the last."""
    global _steps_by_hand
    if not _live():
        return
    # The optimizer's hook has already marked the first.
    already_marked = not _steps_by_hand and _last_step > 0
    _steps_by_hand = True
    if not already_marked:
        _mark_step(number, sync)


def instant(name: str) -> None:
    """Marks a moment."""
    if _live():
        _connection.send("instant", str(name), next(_ids))


class phase:
    """Names what follows, such as "eval", until the next call. A phase is also a span.

    As a context manager, it goes back to the previous phase at its end.
    """

    def __init__(self, name: str | None) -> None:
        global _phase_span, _phase_field
        self._previous = _phase_span.name if _phase_span else None
        ending, _phase_span = _phase_span, None
        if ending:
            ending.__exit__()
        _phase_field = b"" if name is None else f',"phase":{json.dumps(str(name)[:200])}'.encode()
        if name is not None:
            _phase_span = span(name).__enter__()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        phase(self._previous)


def hook_optimizer(*, sync: _Sync = False) -> None:
    """Marks a step after each step of a PyTorch optimizer, until `step()` is called by hand.

    Of several optimizers, the first that steps counts, until it stops. It needs PyTorch 2.
    """
    global _optimizer_hook
    from torch.optim.optimizer import register_optimizer_step_post_hook

    leader: weakref.WeakSet[object] = weakref.WeakSet()
    passed_over = 0

    def after_step(optimizer: object, *_: object) -> None:
        nonlocal passed_over
        passed_over = 0 if optimizer in leader else passed_over + 1
        if not leader or passed_over > _MOST_PASSED_OVER:
            leader.clear()
            leader.add(optimizer)
            passed_over = 0
        if optimizer in leader and not _steps_by_hand:
            _mark_step(None, sync)

    if _optimizer_hook is None:
        _optimizer_hook = register_optimizer_step_post_hook(after_step)


def start(
    output: str | os.PathLike[str] | None = None,
    *,
    options: Sequence[str] = (),
    command: Sequence[str] = ("gpu-native",),
    timeout: float = 15.0,
) -> bool:
    """Starts `gpu-native record` beside this process, unless a sidecar already takes marks.

    `options` are more of its flags. Under torchrun, every rank calls this and they share one.
    Waits until it records, and returns False, with a line on stderr, if it does not.
    """
    import subprocess
    import tempfile

    def connected() -> bool:
        _connection.retry_at = 0.0
        return _connection.ready()

    if connected():
        return True
    shared = "TORCHELASTIC_RUN_ID" in os.environ
    target = os.getppid() if shared else os.getpid()
    path = os.path.join(tempfile.gettempdir(), f"gpu-native-{os.getuid()}-{target}.sock")
    os.environ["GPU_NATIVE_MARKS"] = path
    flags = ["--pid", str(target), *options, *(["-o", os.fspath(output)] if output else [])]

    sidecar = None
    if not connected() and (not shared or os.environ.get("LOCAL_RANK", "0") == "0"):
        try:
            # In a session of its own, so that it records what follows a Ctrl-C too.
            sidecar = subprocess.Popen(
                [*command, "record", *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            print(f"gpu-native: cannot start {command[0]}: {error.strerror}", file=sys.stderr)
            return False
        if not shared:
            atexit.register(_stop, sidecar, os.getpid())

    deadline = time.monotonic() + timeout
    while not connected():
        if time.monotonic() > deadline or (sidecar and sidecar.poll() is not None):
            print("gpu-native: the sidecar did not start", file=sys.stderr)
            return False
        time.sleep(0.02)
    return True


def _stop(sidecar: Any, owner: int) -> None:
    """Lets the recording be whole by the time that the script has ended."""
    if os.getpid() != owner:
        return
    _finish()
    sidecar.terminate()
    deadline = time.monotonic() + 5
    while sidecar.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)


@atexit.register
def _finish() -> None:
    phase(None)
    left, deadline = 0, 0.0
    while _connection.socket and (_connection.queued or _connection.unsent):
        _connection.flush()
        if len(_connection.unsent) != left or not deadline:
            left, deadline = len(_connection.unsent), time.monotonic() + _EXIT_PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            break
        time.sleep(0.001)
    _connection.close()


def _after_fork() -> None:
    global _connection
    _connection.close()
    _connection = _Connection()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
