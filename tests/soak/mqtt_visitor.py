"""An MQTT client with a will, which publishes and subscribes. It prints a line once it has had a message.

mqtt_visitor.py ADDRESS TRANSPORT CHANNEL CLIENT_ID SESSION    leaves when its input ends
"""

import itertools
import json
import select
import sys
import threading

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

# Each keeps a retained message for good.
TOPICS = [f"Visit/Reading/{number}" for number in range(4)]
# The service bears with half as much again.
KEEP_ALIVE = 2


def properties(packet, **values):
    made = Properties(packet)
    for name, value in values.items():
        setattr(made, name, value)
    return made


def main(address, transport, channel, name, session):
    protocol = MQTTv311 if session == "clean-3.1.1" else MQTTv5
    client = Client(CallbackAPIVersion.VERSION2, name, protocol=protocol, transport=transport)
    if transport == "websockets":
        client.ws_set_options(f"/v1/channels/{channel}/mqtt")
    else:
        client.username_pw_set(f"{channel}:")
    # On the regulars' channel, a retained message would keep a page of their large events in the store.
    retain, options, will = channel == "past", {}, None
    if session == "persistent":
        options = {
            "clean_start": False,
            "properties": properties(PacketTypes.CONNECT, SessionExpiryInterval=2),
        }
        will = properties(PacketTypes.WILLMESSAGE, WillDelayInterval=1)
    client.will_set("Visit/Will", json.dumps({"of": name}), 1, retain, will)

    heard = threading.Event()
    client.on_connect = lambda *_: client.subscribe([("Visit/#", 2), ("Soak/#", 1), ("$cosnotify/loss", 0)])
    client.on_message = lambda *_: heard.set()
    host, port = address.split(":")
    client.connect(host, int(port), KEEP_ALIVE, **options)
    client.loop_start()
    assert heard.wait(60), "no message came"
    for number in itertools.count():
        client.publish(TOPICS[number % len(TOPICS)], json.dumps({"reading": number}), number % 3, retain)
        if number == len(TOPICS):
            print("connected", flush=True)
        if number >= len(TOPICS) and select.select([sys.stdin], [], [], 0.5)[0]:
            break
    client.disconnect()
    client.loop_stop()


main(*sys.argv[1:])
