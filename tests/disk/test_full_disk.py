"""The client that fills the disk bears it, and the operator can always get the space back."""

import pytest

from conftest import MB


def fill_until_refused(site, channel):
    for first in range(0, 5000, 100):
        done = site.publish(channel, range(first, first + 100))
        if done.returncode != 0:
            return done.stderr
    raise AssertionError("the channel was never stopped")


@pytest.mark.parametrize("remedy", ["consume", "purge", "destroy"])
def test_a_forgotten_client_stops_its_own_channel_alone(site, remedy):
    site.start().durable("plant", "forgotten")
    refusal = fill_until_refused(site, "plant")
    for text in (refusal, site.run("status")):
        assert '"plant"' in text and '"forgotten"' in text
    site.bystander_goes_on(40 if remedy == "consume" else 4)
    queued = site.json("client show plant forgotten")["queued"]
    assert queued > 1500
    if remedy == "consume":
        assert site.take("plant", "forgotten", queued) == list(range(queued))
    elif remedy == "purge":
        site.run("client purge plant forgotten --yes")
    else:
        site.run("client destroy plant forgotten --yes")
        assert site.json("dead-letter discard plant --all --yes") == {"discarded": queued}
    assert site.frees(55)
    assert site.json("status")["disk_shortages"] == []
    assert site.publish("plant", [0]).returncode == 0


def test_a_quota_bounds_dead_letters_too(site):
    site.start().durable("plant", "forgotten")
    site.run("qos set plant DiskQuota=10MiB DiscardAtDiskQuota=true")
    for first in range(0, 7000, 200):
        done = site.publish("plant", range(first, first + 200))
        assert done.returncode == 0, done.stderr
    assert site.json("channel show plant")["backlog_disk_bytes"] <= 10 << 20
    assert site.frees(40)
    client = site.json("client show plant forgotten")
    assert client["queued"] + client["events"]["lost"] == 7000


def test_a_volatile_backlog_spills_within_its_share_and_the_rest_is_counted(site):
    site.start("--max-memory", "8MiB").durable("plant", "forgotten")
    for first in range(0, 5000, 500):
        assert site.publish("plant", range(first, first + 500), "--volatile").returncode == 0
    client = site.json("client show plant forgotten")
    assert client["queued"] > 2500 and client["queued"] + client["events"]["lost"] == 5000
    site.bystander_goes_on(4)
    site.run("client purge plant forgotten --yes")
    assert site.frees(60)


@pytest.mark.parametrize("remedy", ["consume", "discard", "destroy"])
def test_on_a_disk_that_another_has_filled_the_service_starts_delivers_and_frees_space(site, remedy):
    site.start().durable("plant", "archive")
    assert site.publish("plant", range(2000)).returncode == 0
    if remedy == "discard":
        site.run("client destroy plant archive --yes")
    site.kill()
    site.let_another_fill_the_disk()
    site.start().durable("quiet", "pager")
    site.let_another_fill_the_disk()
    assert "disk is nearly full" in site.publish("quiet", [0]).stderr
    if remedy == "consume":
        assert site.take("plant", "archive", 2000) == list(range(2000))
    elif remedy == "discard":
        site.run("dead-letter discard plant --all --yes")
    else:
        site.run("channel destroy plant --yes")
    assert site.frees(25), site.free() / MB
    site.bystander_goes_on(2)
