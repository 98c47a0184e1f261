"""A TCP proxy on loopback whose connections can stall without closing."""

import contextlib
import socket
import threading


class StallingProxy:
    """Lets `budget` bytes back through on each connection, and then goes silent."""

    def __init__(self, target_port, budget):
        self.stalls = 0
        self._target_port = target_port
        self._budget = budget
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._target_port))
                self._sockets += [near, far]
                for ends in ((near, far, float("inf")), (far, near, self._budget)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, budget):
        with contextlib.suppress(OSError):
            while data := source.recv(int(min(budget, 65536))):
                sink.sendall(data)
                if not (budget := budget - len(data)):
                    self.stalls += 1
                    return
            sink.shutdown(socket.SHUT_WR)
