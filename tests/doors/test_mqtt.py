"""Stock MQTT clients beside CORBA clients on one channel."""

import json
import subprocess
import sys
import threading

import pytest
from omniORB import CORBA
from paho.mqtt.client import MQTTv5, MQTTv311

from clients import as_dict, event, eventually, new_filter, pull_consumer, push_consumer, push_supplier
from doors import PATIENCE, Doors, examples
from ports import free_port


def mosquitto(service, verb, *arguments, status=0):
    command = [f"mosquitto_{verb}", "-h", "127.0.0.1", "-p", str(service.mqtt), "-u", "alarms:", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout


def numbers(consumer, count):
    consumer.take(count, PATIENCE)
    return [as_dict(one.filterable_data)["n"] for one in consumer.events]


@pytest.mark.parametrize("version", ["31", "311", "5"])
def test_mosquittos_clients_and_corbas_get_each_others_events_across_a_crash(service, version):
    channel = service.alarms()
    consumer, supplier = pull_consumer(channel), push_supplier(channel)
    consumer.proxy.add_filter(new_filter(channel, "$n > 1"))
    session = ["-V", version, "-c", "-i", "archive", "-q", "1", "-t", "Plant/#"]
    mosquitto(service, "sub", *session, "-E")
    for n in (1, 2):
        mosquitto(service, "pub", "-V", version, "-q", str(n), "-t", "Plant/Alarm/a/b", "-m", f'{{"n": {n}}}')
    supplier.send(event("hot", ("Plant", "Alarm"), "a+b", n=3))
    service.crash_and_restart()
    assert mosquitto(service, "sub", *session, "-v", "-C", "3").splitlines() == [
        'Plant/Alarm/a/b {"n": 1}',
        'Plant/Alarm/a/b {"n": 2}',
        'Plant/Alarm/a%2Bb {"n":3,"body":"hot"}',
    ]
    assert eventually(lambda: is_reachable(consumer.proxy))
    assert numbers(consumer, 2) == [2, 3]
    assert consumer.events[0].header.fixed_header.event_name == "a/b"


def is_reachable(reference):
    try:
        return not reference._non_existent()
    except (CORBA.COMM_FAILURE, CORBA.TRANSIENT):
        return False


@pytest.mark.parametrize("protocol", [MQTTv311, MQTTv5])
def test_paho_at_qos_2_loses_and_repeats_nothing_when_the_service_is_killed(service, paho, protocol):
    consumer = push_consumer(service.alarms())
    screen, sender = paho(service.mqtt, "screen", protocol), paho(service.mqtt, "sender", protocol)
    assert screen.listen("Plant/#", 2) == 2
    for n in range(600):
        sender.publish("Plant/Alarm", json.dumps({"n": n}), 2)
    for progress in (100, 300):
        screen.take(progress)
        service.crash_and_restart()
    sender.publish("Plant/Alarm", '{"n": 600}', 2)
    assert [one["n"] for one in screen.take(601)] == list(range(601))
    assert eventually(lambda: set(numbers(consumer, 601)) == set(range(601)), PATIENCE)


def test_a_subscriber_gets_the_active_alarms_of_a_corba_supplier(service, paho):
    service.run("qos", "set", "alarms", "StateKey=$pump", "StateClear=$severity == 0")
    changes = [(1, 3), (2, 1), (1, 5), (2, 0)]
    push_supplier(service.alarms()).send(*[event(None, pump=pump, severity=level) for pump, level in changes])
    screen = paho(service.mqtt, "screen")
    screen.listen("Test/Tick/+")
    assert (screen.take(1), screen.messages[0].retain) == ([{"pump": 1, "severity": 5}], True)


@pytest.mark.parametrize("service", ['[types."Plant/Alarm"]\nfields = { n = "short" }'], indirect=True)
def test_a_payload_is_converted_to_its_shape_or_refused(service):
    consumer = pull_consumer(service.alarms())
    for n in (70000, 7):
        mosquitto(service, "pub", "-V", "5", "-q", "1", "-t", "Plant/Alarm", "-m", f'{{"n": {n}}}')
    assert numbers(consumer, 1) == [7]
    assert consumer.events[0].filterable_data[0].value.typecode().equal(CORBA.TC_short)
    assert "70000 is not a short" in service.log()


def test_an_operator_sees_tunes_and_ends_an_mqtt_client(service, paho):
    screen = paho(service.mqtt, "screen")
    screen.listen("Plant/+/7")
    screen.listen("$cosnotify/loss")
    service.run("qos", "set", "alarms", "--client", "screen", "MaxEventsPerConsumer=1")
    service.run("client", "suspend", "alarms", "screen")
    for n in (1, 2):
        mosquitto(service, "pub", "-q", "1", "-t", "Plant/Alarm/7", "-m", f'{{"n": {n}}}')
    assert "topic 'Plant/+/7'" in service.run("client", "show", "alarms", "screen")
    service.run("client", "resume", "alarms", "screen")
    notice, _ = screen.take(2)
    assert (notice["count"], notice["reason"]) == (1, "overflow")
    service.run("client", "destroy", "alarms", "screen", "--yes")
    assert eventually(lambda: "reason=operator" in service.log())


def test_rights_apply_over_tls(tmp_path, paho):
    helper, port = Doors(tmp_path), free_port()
    helper.run("certificate", tmp_path / "tls")
    token, digest = helper.run("credential", "token").split()[:2]
    helper.configure(f"""
        tls = {{ certificate_file = "tls/server.pem" }}
        services.mqtts = {{ listen = "127.0.0.1:{port}", authenticate = ["token"] }}
        users.alice.tokens = ["{digest}"]
        users.alice.allow = [{{ rights = ["subscribe"], channels = ["alarms"] }}]
    """)
    helper._flags += ("--services", "mqtts")
    with helper:
        logins = [("alarms:", token), ("alarms:", "wrong"), ("other:", token)]
        clients = [paho(port, "screen", login=login, tls=tmp_path / "tls/ca.pem") for login in logins]
        assert [client.answers[0].value for client in clients] == [0, 0x86, 0x87]
        codes = []
        clients[0].on_publish = lambda _, __, ___, code, ____: codes.append(code.value)
        clients[0].send("a", 1)
        assert (clients[0].listen("#"), codes) == (1, [0x87])


def test_the_manuals_commands_and_python_work(service):
    for block in examples("mqtt.md", "sh")[1:]:
        script = block.replace(" -u ", f" -h 127.0.0.1 -p {service.mqtt} -u ")
        printed = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout
        assert printed.splitlines() == [line[2:] for line in block.splitlines() if line.startswith("# ")]
    [program] = examples("mqtt.md", "python")
    with subprocess.Popen(
        [sys.executable, "-c", service.localize(program)], stdout=subprocess.PIPE
    ) as running:
        watchdog = threading.Timer(PATIENCE, running.kill)
        watchdog.start()
        line = running.stdout.readline()
        running.kill()
        watchdog.cancel()
    assert line == b'Plant/Alarm/pump-7 {"severity": 4}\n'


def test_members_of_a_shared_subscription_take_turns(service, paho):
    workers, sender = [paho(service.mqtt, name) for name in "abc"], paho(service.mqtt, "sender")
    for worker in workers:
        worker.listen("$share/workers/jobs")
    for n in range(30):
        sender.send("jobs", n)
        assert eventually(lambda count=n + 1: sum(len(one.messages) for one in workers) == count, PATIENCE)
    assert min(len(worker.messages) for worker in workers) >= 3


def test_mqtt_and_other_clients_do_not_take_each_others_ids(service, paho):
    service.run("subscribe", "alarms", "--client-id", "archive", "--count", "0")
    assert paho(service.mqtt, "archive").answers[0].value == 0x85
    mosquitto(service, "sub", "-c", "-i", "screen", "-t", "#", "-E")
    assert "MQTT" in service.run("subscribe", "alarms", "--client-id", "screen", "--count", "0", fails=True)
