"""Drives a headless Firefox by Marionette, the protocol that is built into it.

Playwright drives only a patched build of its own, and Debian has no geckodriver. Each message is
its length, a colon, and JSON.
"""

import contextlib
import json
import socket
import subprocess
import time

#: It listens on a free port, and looks up no names, so that it stays off the network.
_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
_PATIENCE_SECONDS = 120


class Firefox:
    """One session, in one tab."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()  # It starts with a greeting.
        self.command("NewSession")

    def command(self, name, /, **parameters):
        """Send a WebDriver command, and return its value."""
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value") if isinstance(result, dict) else result

    def evaluate(self, expression):
        return self.command("ExecuteScript", script=f"return {expression}", args=[])

    def text(self, selector):
        return self.command("GetElementText", id=self._element(selector))

    def value(self, selector):
        return self.command("GetElementProperty", id=self._element(selector), name="value")

    def click(self, selector):
        self.command("ElementClick", id=self._element(selector))

    def fill(self, selector, text):
        element = self._element(selector)
        self.command("ElementClear", id=element)
        self.command("ElementSendKeys", id=element, text=text)

    def _element(self, selector):
        (reference,) = self.command("FindElement", using="css selector", value=selector).values()
        return reference

    def _receive(self):
        length = b""
        while not length.endswith(b":"):
            byte = self._stream.read(1)
            assert byte, "Firefox has closed the connection"
            length += byte
        return json.loads(self._stream.read(int(length[:-1])))


@contextlib.contextmanager
def launched(program, profile):
    """Start Firefox with a new profile in an empty folder, and give its session."""
    lines = [f"user_pref({json.dumps(item)[1:-1]});" for item in _PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = ("127.0.0.1", _port(profile, process))
            connection = socket.create_connection(address, _PATIENCE_SECONDS)
            with connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()


def _port(profile, process):
    """Wait for Firefox to say which port it has taken."""
    path = profile / "MarionetteActivePort"
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (path.exists() and path.read_text()):
        assert process.poll() is None, "Firefox has ended"
        assert time.monotonic() < deadline, "Firefox has not started"
        time.sleep(0.1)
    return int(path.read_text())
