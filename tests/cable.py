"""A connection to PostgreSQL that can be cut in the middle of a commit."""

import contextlib
import socket
import threading


class Cable:
    """Each entry of `cuts` decides one commit: cut it "before" or "after" the server has it, or None."""

    def __init__(self, port):
        self._target, self.cuts = port, []
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._keep_accepting, daemon=True).start()

    def through(self, url):
        return url.replace(f":{self._target}/", f":{self.port}/")

    def close(self):
        _hang_up(self._server)

    def _keep_accepting(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._server.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    client.close()
                    continue
                deaf = threading.Event()
                for ends in ((client, server, deaf, True), (server, client, deaf, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, deaf, asking):
        with contextlib.suppress(OSError):
            while (data := source.recv(2**16)) and (asking or not deaf.is_set()):
                cut = None
                if asking and b"COMMIT\0" in data:
                    with contextlib.suppress(IndexError):
                        cut = self.cuts.pop(0)
                if cut == "before":
                    break
                if cut == "after":
                    deaf.set()
                sink.sendall(data)
        _hang_up(source)
        _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
