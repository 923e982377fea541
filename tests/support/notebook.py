"""A workspace's own origin."""

import asyncio
import json
from urllib.parse import urlsplit

import aiohttp

from support.api import HOST
from support.waiting import PATIENCE, until


class Notebook:
    """Calls it with the tenant's key, once something answers there."""

    def __init__(self, workspace):
        self.workspace, self.tenant = workspace, workspace.tenant
        self.host = {"Host": self.ticket().netloc}
        until(lambda: self.call("GET", "/api/status").status == 200, "the notebook answers")

    def ticket(self):
        return urlsplit(self.tenant.post(f"{self.workspace.path}/tickets").expect(201)["url"])

    def call(self, method, path, body=None, client=None, **headers):
        return (client or self.tenant).call(method, path, body, self.host | headers)

    def talk(self, path, message, is_last):
        """Send JSON over a WebSocket, and return the first message that `is_last` accepts."""

        async def converse():
            url, headers = (
                f"ws://{HOST}:{self.tenant.server.port}{path}",
                self.host | self.tenant.authorization,
            )
            async with aiohttp.ClientSession() as session, session.ws_connect(url, headers=headers) as socket:
                await socket.send_json(message)
                async for received in socket:
                    if is_last(found := json.loads(received.data)):
                        return found
                raise EOFError(f"{path} was closed")

        return asyncio.run(asyncio.wait_for(converse(), PATIENCE))

    def evaluate(self, code):
        """Run a cell in a new kernel, which is then left idle."""
        kernel = self.call("POST", "/api/kernels", {}).expect(201)["id"]
        header = {
            "msg_id": "1",
            "msg_type": "execute_request",
            "session": "1",
            "username": "",
            "version": "5.3",
        }
        cell = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
        cell["content"] = {"code": code, "silent": False}
        path = f"/api/kernels/{kernel}/channels"
        result = self.talk(path, cell, lambda it: it["msg_type"] in ["execute_result", "error"])
        return result["content"]["data"]["text/plain"]

    def type_in_terminal(self, line):
        """The terminal goes on with nobody watching."""
        name = self.call("POST", "/api/terminals", {}).expect()["name"]
        typed = ["stdin", f"echo $((6 * 7))nd; {line}\r"]
        self.talk(f"/terminals/websocket/{name}", typed, lambda it: "42nd" in str(it))
