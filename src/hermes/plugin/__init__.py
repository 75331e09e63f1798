"""Forwards Hermes's events to uhaa-proxy, running or private, and relays its answers. The proxy decides everything."""

import atexit
import hashlib
import json
import logging
import os
import sqlite3
import subprocess
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

Fields = dict[str, Any]

FOLDER = Path(__file__).parent
LOG = logging.getLogger(__name__)
PROCESS = uuid.uuid4().hex
DEADLINE_SECONDS = 1.5
HUNG_SECONDS = 600
START_SECONDS = 10
STOP_SECONDS = 4
STEADY_SECONDS = 10
MOST_STARTS = 3
RESULT_CHARACTERS = 65_536

# The fields that are forwarded for each event. They include no user or assistant messages.
FORWARDED = {
    "pre_llm_call": ("model", "platform", "parent_session_id"),
    "llm_request": ("model", "base_url"),
    "llm_execution": ("model", "base_url", "api_mode"),
    "post_api_request": ("model", "response_model", "base_url", "message_count", "api_duration", "usage"),
    "pre_tool_call": ("tool_name", "tool_call_id", "args"),
    "post_tool_call": ("tool_name", "tool_call_id", "args", "status", "duration_ms"),
    "transform_tool_result": ("tool_name",),
    "post_llm_call": (),
    "subagent_start": ("parent_session_id",),
    "subagent_stop": (),
    "on_session_finalize": (),
    "on_session_reset": (),
}

# After compaction a session may continue under a new id. Only Hermes's database tells that from a new session.
COMPACTED_FROM = """
    SELECT parent.id FROM sessions AS child JOIN sessions AS parent ON parent.id = child.parent_session_id
    WHERE child.id = ? AND parent.end_reason = 'compression' AND child.started_at >= parent.ended_at
"""


class Governor:
    """A private proxy, started at the first event. It ends when its stdin does, however Hermes ends."""

    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self._command = command
        self._env = env
        self._child: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        self._starts = 0
        self.port = 0
        atexit.register(self._stop)

    def start(self) -> None:
        with self._lock:
            if self._starts == MOST_STARTS or (self._child and self._child.poll() is None):
                return
            self._starts += 1
            self.port = 0
            # In a session of its own, so that Ctrl-C, which only interrupts Hermes's turn, leaves it running.
            self._child = subprocess.Popen(
                self._command,
                env={**os.environ, **self._env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
            ready = threading.Event()
            threading.Thread(target=self._listen, args=(self._child, ready), name="uhaa-log", daemon=True).start()
            ready.wait(START_SECONDS)

    def _listen(self, child: subprocess.Popen[str], ready: threading.Event) -> None:
        began = time.monotonic()
        for line in child.stdout or ():
            if line.strip().isdigit() and not ready.is_set():
                self.port = int(line)
                ready.set()
            else:
                LOG.warning("uhaa: %s", line.rstrip())
        # A governor that ran steadily resets the count of starts, so only repeated failures reach the limit.
        if self.port and time.monotonic() - began > STEADY_SECONDS and child.stdin and not child.stdin.closed:
            self._starts = 0
        self.port = 0
        ready.set()

    def _stop(self) -> None:
        self._starts = MOST_STARTS
        if self._child and self._child.stdin:
            self._child.stdin.close()
            try:
                self._child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._child.kill()


class Reply(SimpleNamespace):
    """Behaves like an SDK's reply object, in which a missing field reads as None."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("_") or name == "model_dump":
            raise AttributeError(name)


class Proxy:
    """Sends events to the proxy. If the proxy is down, hung or sends an invalid reply, the answer is empty."""

    def __init__(self, governor: Governor | None) -> None:
        self._governor = governor
        self._overdue: threading.Thread | None = None
        self._trouble = ""

    def ask(self, event: Fields) -> Fields:
        # Nothing is sent while a request is overdue, so a hung proxy delays Hermes only once.
        if self._overdue and self._overdue.is_alive():
            return {}
        if self._governor:
            self._governor.start()
            if not self._governor.port:
                self._note("it did not start")
                return {}
        answer: Fields = {}
        body = json.dumps(event, default=str).encode()
        sender = threading.Thread(target=self._send, args=(body, answer), name="uhaa", daemon=True)
        sender.start()
        sender.join(DEADLINE_SECONDS)
        if not sender.is_alive():
            return answer
        self._overdue = sender
        self._note("it does not answer")
        return {}

    def _send(self, body: bytes, answer: Fields) -> None:
        try:
            address = json.loads((FOLDER / "proxy.json").read_bytes())
            host = os.environ.get("UNITARES_PROXY_HOST") or address["host"]
            port = os.environ.get("UNITARES_PROXY_PORT") or address["port"]
            if self._governor:
                host, port = "127.0.0.1", self._governor.port
            token = Path(address["token_file"]).read_text(encoding="utf-8").strip()
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            # Unlike urllib, this follows neither HTTP_PROXY nor a redirect.
            with closing(HTTPConnection(host.strip("[]"), int(port), timeout=HUNG_SECONDS)) as connection:
                connection.request("POST", "/_uhaa/hermes", body, headers)
                response = connection.getresponse()
                if response.status == 200:
                    answer.update(json.loads(response.read(65_536)))
                self._note("" if response.status == 200 else f"it answers with status {response.status}")
        except Exception as error:
            self._note(type(error).__name__)

    def _note(self, trouble: str) -> None:
        if trouble and trouble != self._trouble:
            LOG.warning("uhaa-proxy is unavailable (%s), so Hermes continues without it", trouble)
        self._trouble = trouble


@lru_cache(maxsize=1024)
def first_id(session: str) -> str:
    """The id that this conversation had before any compaction."""
    seen = [session]
    try:
        database = (FOLDER.parent.parent / "state.db").absolute().as_uri()
        with closing(sqlite3.connect(f"{database}?mode=ro", uri=True, timeout=0.2)) as connection:
            while (row := connection.execute(COMPACTED_FROM, seen[-1:]).fetchone()) and row[0] not in seen:
                seen.append(row[0])
    except sqlite3.Error:
        pass
    return seen[-1]


def bounded(result: str) -> str:
    """Replaces the end of a long result with its digest, which is enough because results are only compared."""
    rest = result[RESULT_CHARACTERS:].encode(errors="replace")
    return result[:RESULT_CHARACTERS] + hashlib.sha256(rest).hexdigest() if rest else result


def describe(name: str, given: Fields) -> Fields:
    session = str(given.get("child_session_id") or given.get("old_session_id") or given.get("session_id") or "")
    event = {key: given.get(key) for key in ("turn_id", "task_id", "api_request_id", *FORWARDED[name])}
    event.update(event=name, process=PROCESS, session_id=session, conversation=session and first_id(session))
    if event.get("parent_session_id"):
        event["parent_session_id"] = first_id(event["parent_session_id"])
    if "args" in event:
        # Python reads and writes NaN, which is not JSON.
        event["args"] = json.dumps(json.loads(json.dumps(event["args"], default=str), parse_constant=str))
    if name == "post_api_request":
        calls = getattr(given.get("assistant_message"), "tool_calls", None) or ()
        event["calls"] = [{"id": c.id, "name": c.function.name, "arguments": c.function.arguments} for c in calls]
    elif name == "pre_tool_call":
        event.update(home=os.path.expanduser("~"), hermes_home=str(FOLDER.parent.parent))
        with suppress(OSError):
            event["cwd"] = os.getcwd()
    elif name == "post_tool_call":
        event["result"] = bounded(str(given.get("result")))
    return event


def relay(answer: Fields, given: Fields) -> Fields | str | None:
    if answer.get("block"):
        return {"action": "block", "message": str(answer["block"])}
    if answer.get("prefix") and isinstance(given.get("result"), str):
        return f"{answer['prefix']}{given['result']}"
    if answer.get("headers"):
        request = given["request"]
        return {"request": {**request, "extra_headers": {**(request.get("extra_headers") or {}), **answer["headers"]}}}
    return None


def forwarder(proxy: Proxy, name: str) -> Callable[..., Fields | str | None]:
    def forward(**given: Any) -> Fields | str | None:
        # Newer versions of Hermes block the tool when a callback raises.
        try:
            return relay(proxy.ask(describe(name, given)), given)
        except Exception as error:
            LOG.warning("uhaa could not forward %s (%s)", name, type(error).__name__)
            return None

    return forward


def executor(proxy: Proxy) -> Callable[..., Any]:
    def execute(next_call: Callable[[], Any], **given: Any) -> Any:
        # If this raises before the call, Hermes makes the call itself.
        reply = proxy.ask(describe("llm_execution", given)).get("reply")
        return json.loads(json.dumps(reply), object_hook=lambda fields: Reply(**fields)) if reply else next_call()

    return execute


def private_governor() -> Governor | None:
    """Returns the standalone governor, if any. Under `uhaa run` there is none, because the run's proxy governs."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        standalone = json.loads((FOLDER / "proxy.json").read_bytes())["standalone"]
        if "UHAA_RUN" not in os.environ:
            return Governor(standalone["command"], standalone["env"])
    return None


def register(ctx: Any) -> None:
    governor = private_governor()
    proxy = Proxy(governor)
    for name in FORWARDED:
        if name not in ("llm_request", "llm_execution"):
            ctx.register_hook(name, forwarder(proxy, name))
    if hasattr(ctx, "register_middleware"):
        ctx.register_middleware("llm_request", forwarder(proxy, "llm_request"))
        if governor:
            ctx.register_middleware("llm_execution", executor(proxy))
