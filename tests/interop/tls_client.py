"""A supplier and a consumer that speak nothing but TLS. Prints the bodies that the consumer gets.

Arguments: the factory's reference, the authority's file, and this client's certificate and key.
"""

import sys

from omniORB import CORBA, sslTP

reference, authority, identity = sys.argv[1:]
sslTP.certificate_authority_file(authority)
sslTP.key_file(identity)
sslTP.key_file_password("")
# The first call decides the ORB's options, so it comes before `clients` makes its own.
ORB = CORBA.ORB_init([
    "tls", "-ORBendPoint", "giop:ssl:127.0.0.1:",
    "-ORBclientTransportRule", "* ssl", "-ORBserverTransportRule", "* ssl",
])  # fmt: skip


def main():
    import CosNotifyChannelAdmin

    from clients import pull_supplier, push_consumer, push_supplier

    try:
        factory = ORB.string_to_object(reference)._narrow(CosNotifyChannelAdmin.EventChannelFactory)
        channel = factory.create_channel([], [])[0]
    except CORBA.SystemException as refusal:
        return type(refusal).__name__
    consumer = push_consumer(channel)
    push_supplier(channel).send("pushed", "x" * 300_000)
    pull_supplier(channel).send("pulled")
    return " ".join(body[:6] for body in consumer.take(3))


print(main(), flush=True)
