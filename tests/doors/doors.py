"""A service with MQTT switched on, Paho as its client, and a small web server."""

import http.server
import json
import re
import threading
import time
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from clients import eventually
from operated import Operated
from ports import free_port

PATIENCE = 30


def examples(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


class Doors(Operated):
    def __init__(self, folder, configuration=""):
        self.mqtt, self.file = free_port(), folder / "site.toml"
        self.configure(configuration)
        super().__init__(
            folder, "--services", "mqtt", "--mqtt", f"127.0.0.1:{self.mqtt}", "--config", self.file
        )
        self.http = self.api.split("/")[2]

    def configure(self, text):
        self.file.write_text(f"{text}\n[channels.alarms]\n")

    def alarms(self):
        return self.factory.get_event_channel(self.json("channel", "show", "alarms")["id"])

    def localize(self, example):
        return example.replace("127.0.0.1:7680", self.http).replace("1883", str(self.mqtt))


class Paho(Client):
    """Has a persistent session, reconnects by itself, and collects the messages that it gets."""

    def __init__(self, port, name, protocol=MQTTv5, transport="tcp", login=("alarms:",), tls=None):
        session = {} if protocol == MQTTv5 else {"clean_session": False}
        super().__init__(CallbackAPIVersion.VERSION2, name, protocol=protocol, transport=transport, **session)
        self.messages, self.answers, self.granted = [], [], []
        self.on_message = lambda _, __, message: self.messages.append(message)
        self.on_connect = lambda _, __, ___, code, ____: self.answers.append(code)
        self.on_subscribe = lambda _, __, ___, codes, ____: self.granted.extend(codes)
        self.username_pw_set(*login)
        self.reconnect_delay_set(1, 1)
        if tls:
            self.tls_set(tls)
        lasting = Properties(PacketTypes.CONNECT)
        lasting.SessionExpiryInterval = 3600
        self.connect(
            "localhost" if tls else "127.0.0.1",
            port,
            **({} if session else {"clean_start": False, "properties": lasting}),
        )

    def __enter__(self):
        self.loop_start()
        assert eventually(lambda: self.answers, PATIENCE)
        return self

    def __exit__(self, *_):
        self.disconnect()
        self.loop_stop()

    def listen(self, topic, qos=1):
        """Returns the reason code."""
        self.granted.clear()
        self.subscribe(topic, qos)
        assert eventually(lambda: self.granted, PATIENCE)
        return self.granted[0].value

    def send(self, topic, data, qos=1):
        sent = self.publish(topic, json.dumps(data), qos)
        sent.wait_for_publish(PATIENCE)
        assert sent.is_published()

    def take(self, count):
        eventually(lambda: len(self.messages) >= count, PATIENCE)
        return [json.loads(message.payload) for message in self.messages]


class WebServer(http.server.ThreadingHTTPServer):
    """Serves `files`, and notes each POST. `answers` are given to the first ones, and 204 to the rest."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.posts, self.answers = {}, [], []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https://localhost' if tls else 'http://127.0.0.1'}:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def take(self, count):
        eventually(lambda: len(self.posts) >= count, PATIENCE)
        return [json.loads(post.body) for post in self.posts]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {}, self.server.files.get(self.path, b""))

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.time = time.monotonic()
        self.server.posts.append(self)
        self.answer(*(self.server.answers.pop(0) if self.server.answers else (204, {})))

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
