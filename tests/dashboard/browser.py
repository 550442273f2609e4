"""Headless Chromium with one tab, driven over the DevTools protocol."""

import asyncio
import base64
import itertools
import os
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager

import aiohttp

PROGRAM = next(
    filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))),
    None,
)
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    *("--disable-dev-shm-usage", "--remote-debugging-port=0"),
    # It does not start as root otherwise.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)
_PATIENCE_SECONDS = 60


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._numbers = itertools.count(1)
        self._events = []

    async def call(self, method, **params):
        number = next(self._numbers)
        await self._socket.send_json({"id": number, "method": method, "params": params})
        while (message := await self._socket.receive_json(timeout=_PATIENCE_SECONDS)).get(
            "id"
        ) != number:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def events(self, method):
        return [each["params"] for each in self._events if each["method"] == method]

    async def value(self, script):
        outcome = await self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    async def until(self, script):
        for _ in range(20 * _PATIENCE_SECONDS):
            if await self.value(script):
                return
            assert not self.events("Runtime.exceptionThrown")
            await asyncio.sleep(0.05)
        raise AssertionError(f"never true: {script}")

    async def texts(self, selector):
        script = f"[...document.querySelectorAll({selector!r})].map((each) => each.innerText)"
        return [" ".join(text.split()) for text in await self.value(script)]

    async def point(self, x, y, click=False):
        for kind in ("mouseMoved", *(("mousePressed", "mouseReleased") if click else ())):
            press = {} if kind == "mouseMoved" else {"button": "left", "clickCount": 1}
            await self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **press)

    async def click(self, selector):
        box = f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()"
        box = await self.value(box)
        await self.point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, click=True)

    async def type(self, selector, text):
        await self.value(
            f"{{ const it = document.querySelector({selector!r}); it.focus(); it.select() }}"
        )
        await self.call("Input.insertText", text=text)

    async def screenshot(self):
        return base64.b64decode((await self.call("Page.captureScreenshot"))["data"])


@asynccontextmanager
async def open_tab(profile, width=1440, height=900):
    browser = await asyncio.create_subprocess_exec(
        *(PROGRAM, *_FLAGS, f"--user-data-dir={profile}", "about:blank"),
        stderr=subprocess.PIPE,
        process_group=0,
    )
    try:
        said = b""
        while b"ws://" not in (line := await browser.stderr.readline()):
            said += line
            assert line, said.decode()
        address = line.decode().split("/")[2]
        async with aiohttp.ClientSession() as session:
            async with session.put(f"http://{address}/json/new") as response:
                page = await response.json()
            async with session.ws_connect(page["webSocketDebuggerUrl"], max_msg_size=0) as socket:
                tab = Tab(socket)
                for domain in ("Runtime", "Network", "Log"):
                    await tab.call(f"{domain}.enable")
                size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
                await tab.call("Emulation.setDeviceMetricsOverride", **size)
                yield tab
    finally:
        os.killpg(browser.pid, signal.SIGKILL)
        await browser.communicate()
