"""An HTTP reverse proxy on loopback that serves one prefix, as JupyterHub's does."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class ReverseProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target_url):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.target = urlsplit(target_url)
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.target.path}"
        # Such as "GET /user/a/lab".
        self.requests = []
        self.connections = set()
        self.is_cut = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self._hang_up()
        self.server_close()

    @contextlib.contextmanager
    def server_gone(self):
        self.is_cut = True
        self._hang_up()
        try:
            yield
        finally:
            self.is_cut = False

    def _hang_up(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Exchange(socketserver.StreamRequestHandler):
    """One request for each connection, so that bodies and WebSockets can pass unread."""

    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError):
            if head := self._read_head():
                self._answer(head)
        self.server.connections.discard(self.connection)

    def _read_head(self):
        lines = []
        while line := self.rfile.readline().rstrip().decode("latin-1"):
            lines.append(line)
        return lines

    def _answer(self, head):
        method, path, _ = head[0].split()
        self.server.requests.append(f"{method} {path}")
        if self.server.is_cut or not path.startswith(self.server.target.path):
            status = "503 Service Unavailable" if self.server.is_cut else "404 Not Found"
            self.wfile.write(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n".encode())
            return
        if "upgrade: websocket" not in map(str.lower, head):
            head = [line for line in head if not line.lower().startswith("connection:")]
            head.append("Connection: close")
        head += ["X-Forwarded-For: 127.0.0.1", "X-Forwarded-Proto: http", "", ""]
        with socket.create_connection(("127.0.0.1", self.server.target.port)) as far:
            far.sendall("\r\n".join(head).encode("latin-1"))
            threading.Thread(target=self._pass_on, args=[far], daemon=True).start()
            while piece := far.recv(65536):
                self.wfile.write(piece)
        self.connection.shutdown(socket.SHUT_RDWR)

    def _pass_on(self, far):
        with contextlib.suppress(OSError, ValueError):
            try:
                while piece := self.rfile.read1():
                    far.sendall(piece)
            finally:
                far.shutdown(socket.SHUT_RDWR)
