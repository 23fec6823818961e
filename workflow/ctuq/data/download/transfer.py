"""Fetch one large file from a server that may drop, throttle or answer with something else."""

import hashlib
import re
import sys
import time
from pathlib import Path

import requests
import tenacity
import urllib3
from requests.exceptions import InvalidSchema, InvalidURL, MissingSchema

from ctuq.errors import InputError

TIMEOUT_SECONDS = 60
PROGRESS_SECONDS = 10
LONGEST_PAUSE_SECONDS = 120
# Zenodo answers 403 to the default of requests, and asks each tool to name itself.
USER_AGENT = "ctuq (a study of uncertainty in CT reconstruction)"
_BLOCK_BYTES = 2**20
_TRANSIENT_STATUSES = {408, 425, 429}
_OTHER_SOURCES = "Set download.base_url to a mirror, or give files that you already have with --data."


class _TransientError(Exception):
    """A failure that may not happen again, so the download is retried."""

    def __init__(self, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def file_md5(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def say(target: Path, text: str) -> None:
    print(f"{target.name}: {text}", file=sys.stderr, flush=True)


class Transfer:
    """`run` fills a hidden partial file, and gives it the name `target` once its MD5 is right."""

    def __init__(self, url: str, target: Path, size: int, md5: str, attempts: int) -> None:
        self.url, self.target, self.size, self.md5, self.attempts = url, target, size, md5.lower(), attempts
        self.partial = target.with_name(f".{target.name}.part")
        self.most_received = self._received()
        self.failures = 0
        self.was_damaged = False

    def run(self) -> None:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            after=self._count_failure,
            stop=lambda _: self.failures >= self.attempts,
            wait=self._pause,
            before_sleep=self._announce_pause,
            reraise=True,
        )
        try:
            retrying(self._attempt)
        except _TransientError as error:
            raise InputError(
                f"{self.url} could not be downloaded in {self.attempts} attempts: {error}. "
                f"Run again later to carry on from {self._received()} of {self.size} bytes. {_OTHER_SOURCES}"
            ) from error
        self.partial.replace(self.target)
        say(self.target, "complete, and its MD5 is right")

    def _received(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    def _count_failure(self, _: tenacity.RetryCallState) -> None:
        # Only tries without progress count, so that a connection that drops often can still finish.
        self.failures = 0 if self._received() > self.most_received else self.failures + 1
        self.most_received = max(self.most_received, self._received())

    def _pause(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        backoff = min(2.0 ** min(self.failures, 20) / 2, LONGEST_PAUSE_SECONDS)
        return max(backoff, getattr(error, "retry_after", 0.0))

    def _announce_pause(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        say(self.target, f"{error}; trying again in {state.upcoming_sleep:.1f} s")

    def _attempt(self) -> None:
        if self._received() < self.size:
            self._fetch()
        if self._received() < self.size:
            raise _TransientError("the connection was closed early")
        if (found := file_md5(self.partial)) != self.md5:
            self.partial.unlink()
            if self.was_damaged:  # a third copy of several gigabytes would be wrong too
                raise InputError(
                    f"{self.url} arrived twice with a wrong MD5: {found} in place of {self.md5}. If the file "
                    f"is known to have changed, give its new checksum with download.catalogue. "
                    + _OTHER_SOURCES
                )
            self.was_damaged, self.most_received = True, 0
            raise _TransientError(f"the MD5 is {found} in place of {self.md5}, so the bytes were discarded")

    def _fetch(self) -> None:
        received = self._received()
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
        headers |= {"Range": f"bytes={received}-"} if received else {}
        try:
            with requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
                self._receive(response, self._first_byte(response, received))
        except (MissingSchema, InvalidSchema, InvalidURL) as error:
            raise InputError(
                f"{self.url} is not an http or https address. Correct download.base_url."
            ) from error
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise _TransientError(f"the connection failed ({_root_cause(error)})") from error

    def _first_byte(self, response: requests.Response, received: int) -> int:
        """Where in the file the body starts. Only status 206 means that the server has resumed."""
        answer = f"the server answered {response.status_code} {response.reason}"
        if response.status_code in _TRANSIENT_STATUSES or response.status_code >= 500:
            raise _TransientError(answer, _retry_after(response))
        resumed = re.match(rf"bytes {received}-", response.headers.get("Content-Range", ""))
        if response.status_code == 416 or (response.status_code == 206 and not resumed):
            self.partial.unlink(missing_ok=True)
            raise _TransientError("the server cannot resume where the file stopped")
        if response.status_code not in (200, 206):
            raise InputError(f"{self.url} cannot be downloaded: {answer}. {_OTHER_SOURCES}")
        return received if response.status_code == 206 else 0

    def _receive(self, response: requests.Response, position: int) -> None:
        # Unlike iter_content, read1 loses nothing that arrived before a connection dropped.
        block = response.raw.read1(_BLOCK_BYTES, decode_content=True)
        # Checked before the partial file is opened, so that an error page costs no bytes.
        if not block:
            raise _TransientError("the server sent nothing")
        if re.match(
            rb"\s*<(!doctype|html|head|body|\?xml)", block.removeprefix(b"\xef\xbb\xbf"), re.IGNORECASE
        ):
            raise _TransientError("the server sent a web page in place of the file", _retry_after(response))
        length = response.headers.get("Content-Length", "")
        if length.isdecimal() and response.status_code == 200 and int(length) != self.size:
            raise _TransientError(f"the server offers {length} bytes where the catalogue has {self.size}")
        say(self.target, f"{'resuming at' if position else 'starting,'} {self._progress(position)}")
        start, began, shown = position, time.monotonic(), time.monotonic()
        with self.partial.open("ab" if position else "wb") as stream:
            while block and position <= self.size:
                position += stream.write(block)
                if (now := time.monotonic()) - shown >= PROGRESS_SECONDS:
                    rate, shown = (position - start) / max(now - began, 1e-3), now
                    minutes = (self.size - position) / rate / 60
                    say(
                        self.target,
                        f"{self._progress(position)}, {rate / 1e6:.1f} MB/s, {minutes:.0f} min left",
                    )
                block = response.raw.read1(_BLOCK_BYTES, decode_content=True)

    def _progress(self, position: int) -> str:
        return f"{position / 1e6:,.1f} of {self.size / 1e6:,.1f} MB ({position / self.size:.0%})"


def _retry_after(response: requests.Response) -> float:
    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        return 0.0


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__
