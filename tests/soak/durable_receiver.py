"""A webhook's receiver that fails now and then, and prints the events it takes: durable_receiver.py PORT."""

import http.server
import itertools
import sys

from doors import Handler

# The service tells a receiver that is away (503) from one that refuses an event (500).
STATUSES = itertools.cycle([*[204] * 40, 503, *[204] * 40, 500])


class Receiver(Handler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body, status = self.rfile.read(length), next(STATUSES)
        if status == 204 and len(body) == length:
            sys.stdout.buffer.write(body.strip() + b"\n")
            sys.stdout.flush()
        self.answer(status, {})


http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver).serve_forever()
