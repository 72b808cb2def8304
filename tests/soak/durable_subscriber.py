"""A persistent MQTT session that prints events as `cosnotify subscribe` does.

durable_subscriber.py PORT CHANNEL CLIENT_ID    resumes a session that has subscribed already
"""

import sys

from doors import Paho


def show(_, __, message):
    """Paho acknowledges the message when this returns."""
    sys.stdout.write(f'{{"data": {message.payload.decode()}}}\n')
    sys.stdout.flush()


client = Paho(int(sys.argv[1]), sys.argv[3], login=(f"{sys.argv[2]}:",))
client.on_message = show
client.loop_forever()
