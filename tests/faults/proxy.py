"""A TCP proxy on loopback that can be made to misbehave."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, target):
        host, port = target.split(":")
        self.target = (host, int(port))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets = []
        # What comes from these sockets goes nowhere.
        self.muted = set()
        # The connections are cut once this many more bytes have come from clients.
        self.fuse = None
        self.from_clients = bytearray()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection(self.target)
                self.sockets += [client, server]
                for ends in (client, server, True), (server, client, False):
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source, sink, upward):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.from_clients += data if upward else b""
                if upward and self.fuse is not None:
                    if self.fuse < len(data):
                        sink.sendall(data[: self.fuse])
                        self.fuse = None
                        return self.cut()
                    self.fuse -= len(data)
                if source not in self.muted:
                    sink.sendall(data)
            if source not in self.muted:
                sink.shutdown(socket.SHUT_WR)

    def cut(self):
        ends, self.sockets = self.sockets, []
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def stall(self):
        self.muted.update(self.sockets)

    def drop_answers(self):
        self.muted.update(self.sockets[1::2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.cut()
