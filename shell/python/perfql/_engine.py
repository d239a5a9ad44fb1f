"""The `perfql` process behind a session. `shell/src/python` is the other end, and describes the protocol."""

import contextlib
import importlib.metadata
import json
import os
import re
import socket
import struct
import subprocess
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ._errors import EXCEPTIONS, Error, UsageError, warn

_HEADER = struct.Struct("<cQ")
_USAGE_STATUS = 2
_TEN_YEARS = struct.pack("ll", 10 * 365 * 86400, 0)

# A forked child closes its copies, or the process would outlive a killed parent for as long as the child runs.
_controls: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_controls() -> None:
    for control in _controls:
        control.close()


os.register_at_fork(after_in_child=_close_controls)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    """Our end and the process's. Both block, whatever `socket.setdefaulttimeout` says."""
    ours, theirs = socket.socketpair()
    for end in ours, theirs:
        end.setblocking(True)
    # polars makes the kernel restart a call after Ctrl-C, but the kernel never restarts one that has a timeout.
    for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
        ours.setsockopt(socket.SOL_SOCKET, option, _TEN_YEARS)
    return ours, theirs


def find_binary() -> Path:
    """The binary of this package's own wheel. Another on the PATH may be of another version."""
    if chosen := os.environ.get("PERFQL_BINARY"):
        return Path(chosen)
    recorded = [Path(file.locate()) for file in importlib.metadata.files("perfql") or [] if file.name == "perfql"]
    # `pip install --target` moves the binary after it has recorded its path.
    for path in [Path(__file__).parent.parent / "bin" / "perfql", *recorded]:
        if path.is_file():
            return path
    raise Error("the perfql binary is missing from this installation; install the wheel again")


class Engine:
    """One process, which ends when it is closed or collected, or when the interpreter ends in any way."""

    def __init__(self, flags: list[str]) -> None:
        self._control, theirs = _socket_pair()
        _controls.add(self._control)
        with theirs, contextlib.ExitStack() as on_close:
            on_close.enter_context(self._control)
            self._stderr = on_close.enter_context(tempfile.TemporaryFile())
            # In a session of its own, Ctrl-C reaches only the interpreter, which then cancels one request.
            self._process = subprocess.Popen(
                [str(find_binary()), "python-session", *flags],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                start_new_session=True,
            )
            on_close.callback(_stop, self._process, os.getpid())
            self._closer = weakref.finalize(self, on_close.pop_all().close)
        self._stderr_read = 0

    def close(self) -> None:
        self._closer()

    def ask(self, request: Mapping[str, Any], table: pa.Buffer | bytes = b"") -> "Reply":
        """Starts a request. `table` is an Arrow stream."""
        self._check_open()
        text = json.dumps(request, ensure_ascii=False).encode(errors="backslashreplace")
        ours, theirs = _socket_pair()
        reply = Reply(self, ours)
        try:
            with theirs:
                socket.send_fds(self._control, [b"?"], [theirs.fileno()])
            ours.sendall(_HEADER.pack(b"J", len(text)) + text + _HEADER.pack(b"A", len(table)))
            if len(table):
                ours.sendall(table)
        except ConnectionError:
            raise self.failure() from None
        return reply

    def pass_on_warnings(self) -> None:
        """Gives the warnings that belong to no request, such as those about the user's library."""
        for message in self._printed():
            if message.startswith("warning: "):
                warn(message.removeprefix("warning: "))

    def failure(self) -> Error:
        """Why a request's socket closed before its reply was complete."""
        self._check_open()
        try:
            status = self._process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return Error("the query stopped on a fault in perfql\n" + "\n".join(self._printed()))
        # Another thread may have closed the session meanwhile.
        self._check_open()
        errors = [it.removeprefix("error: ") for it in self._printed() if not it.startswith(("warning: ", "note: "))]
        self.close()
        if status < 0 or not errors:
            how = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
            return Error("\n".join([f"the perfql process {how}; open a new session", *errors]))
        without_usage = re.split(r"\n\n(?:Usage:|For more information)", "\n".join(errors))[0]
        return (UsageError if status == _USAGE_STATUS else Error)(without_usage)

    def _check_open(self) -> None:
        if self._control.fileno() < 0:
            raise Error(
                "the session is closed, or belongs to the process that this one was forked from; "
                "read a result of 100,000 rows or more before its session ends"
            )

    def _printed(self) -> list[str]:
        """The messages on stderr since the last call."""
        descriptor = self._stderr.fileno()
        text = os.pread(descriptor, os.fstat(descriptor).st_size - self._stderr_read, self._stderr_read)
        self._stderr_read += len(text)
        messages = re.split(r"^(?=(?:error|warning|note): )", text.decode(errors="replace"), flags=re.MULTILINE)
        return [message.strip() for message in messages if message.strip()]


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        process.terminate()
        process.wait()


class Reply:
    """The answer to one request. Closing or dropping it cancels the request."""

    def __init__(self, engine: Engine, connection: socket.socket) -> None:
        self._engine = engine
        self._socket = connection
        self._closer = weakref.finalize(self, _hang_up, connection, os.getpid())
        self.warnings: list[str] = []
        self.notes: list[str] = []

    def close(self) -> None:
        self._closer()

    def next_data(self) -> pa.Buffer | None:
        """The next frame of data. At the end it gives the warnings, and raises the error or returns None."""
        try:
            tag, length = _HEADER.unpack(self._receive(_HEADER.size))
            contents = self._receive(length)
        except BaseException:
            # Ctrl-C arrives here.
            self.close()
            raise
        if tag == b"D":
            return contents
        self.close()
        end = json.loads(contents.to_pybytes())
        self.warnings, self.notes = end["warnings"], end["notes"]
        for message in self.warnings:
            warn(message)
        if end["error"]:
            name, message = end["error"]
            raise EXCEPTIONS[name](message)
        return None

    def all_data(self) -> bytes:
        frames = []
        while (frame := self.next_data()) is not None:
            frames.append(frame)
        return b"".join(frames)

    def _receive(self, length: int) -> pa.Buffer:
        buffer = pa.allocate_buffer(length)
        rest = memoryview(buffer)
        while rest:
            try:
                received = self._socket.recv_into(rest, 0, socket.MSG_WAITALL)
            except ConnectionError:
                received = 0
            if not received:
                raise self._engine.failure() from None
            rest = rest[received:]
        return buffer


def _hang_up(connection: socket.socket, parent: int) -> None:
    with connection:
        # Closing alone would not cancel while a forked child has a copy.
        if os.getpid() == parent:
            connection.shutdown(socket.SHUT_RDWR)
