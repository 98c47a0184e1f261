"""A web application for the forwarding tests. Run as a job, it listens on $SKY_JUPYTER_PORT."""

import asyncio
import hashlib
import os
import shlex
import sys

from tornado import web, websocket

PAGE = """<!doctype html><html><head><title>Dashboard</title>
<script src="relative.js"></script><script src="/absolute.js"></script></head>
<body><p id="seen"></p><script>
const seen = (word) => document.getElementById("seen").append(word + " ");
localStorage.setItem("theme", "stored");
[relative, absolute, localStorage.getItem("theme")].forEach(seen);
fetch("/echo", {method: "PUT", body: "x", headers: {"X-Custom": "1"}})
  .then((response) => response.json()).then((echo) => seen(echo.method));
new EventSource("events").onmessage = (event) => seen(event.data);
new Worker("/worker.js").onmessage = (event) => seen(event.data);
const socket = new WebSocket(`ws://${location.host}/socket`);
socket.onopen = () => socket.send("echoed");
socket.onmessage = (event) => seen(event.data);
</script></body></html>"""
PAGE_WORDS = ("relative", "absolute", "stored", "PUT", "first", "greeting", "echoed", "worker")
MEBIBYTE = bytes(range(256)) * 4096
progress = {"sent": 0, "streams": 0}


class Page(web.RequestHandler):
    def get(self):
        self.finish(PAGE)

    head = get


class Script(web.RequestHandler):
    def get(self, name):
        self.set_header("Content-Type", "text/javascript")
        self.finish("postMessage('worker')" if name == "worker" else f"const {name} = '{name}'")


@web.stream_request_body
class Echo(web.RequestHandler):
    """Describes the request. Its query's `status` and `header`s shape the answer."""

    SUPPORTED_METHODS = (*web.RequestHandler.SUPPORTED_METHODS, "PROPFIND")

    def prepare(self):
        self.request.connection.set_max_body_size(1 << 40)
        self.digest = hashlib.sha256()

    def data_received(self, chunk):
        self.digest.update(chunk)

    def get(self):
        for header in self.get_query_arguments("header"):
            self.add_header(*header.split(": ", 1))
        self.set_status(int(self.get_query_argument("status", "200")))
        request = self.request
        described = {"method": request.method, "uri": request.uri, "headers": dict(request.headers)}
        self.finish({**described, "sha256": self.digest.hexdigest(), **progress})

    head = post = put = patch = delete = options = propfind = get


class Events(web.RequestHandler):
    """Sends one event and stays open, or with `crash`, hangs up in the middle."""

    async def get(self):
        progress["streams"] += 1
        self.left = asyncio.Event()
        self.set_header("Content-Type", "text/event-stream")
        self.write("data: first\n\n")
        await self.flush()
        if self.get_query_argument("crash", None):
            self.request.connection.stream.close()
        await self.left.wait()
        progress["streams"] -= 1

    def on_connection_close(self):
        self.left.set()


class Large(web.RequestHandler):
    async def get(self):
        for progress["sent"] in range(int(self.get_query_argument("mebibytes"))):
            self.write(MEBIBYTE)
            await self.flush()


class Socket(websocket.WebSocketHandler):
    def select_subprotocol(self, offered):
        return offered[-1] if offered else None

    def open(self):
        self.write_message("greeting")

    def on_message(self, message):
        if message == "leave":
            self.close(4321)
        else:
            self.write_message(message, binary=isinstance(message, bytes))


def start_on(cluster_name):
    """Launch it, and return the job once it listens."""
    import sky_jupyter as sky

    job = sky.launch(sky.Task(run=shlex.join([sys.executable, "-P", __file__])), cluster_name)
    assert any(isinstance(item, bytes) and b"listening" in item for item in job.follow())
    return job


async def serve():
    routes = [("/", Page), (r"/(\w+)\.js", Script), ("/echo.*", Echo), ("/events", Events)]
    application = web.Application([*routes, ("/large", Large), ("/socket", Socket)])
    application.listen(int(os.environ["SKY_JUPYTER_PORT"]), "127.0.0.1")
    print("listening", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve())
