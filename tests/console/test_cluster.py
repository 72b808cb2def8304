"""One node's console shows and changes the whole cluster."""

from browser import DIALOG, MENU, card


def test_channels_are_moved_and_nodes_are_drained_and_forgotten(cluster, browser):
    one, two = cluster.start("[channels.plant]\n", count=2)
    one.operate("client", "create", "plant", "reader")
    browser.driver.get(one.operate("console").stdout.strip())
    browser.sees("2 nodes with 1 channel")
    browser.go("channels/plant")
    browser.click("Move")
    browser.click("Move", within=DIALOG)
    browser.sees("pinned to node two")
    browser.click("Unpin")
    browser.sees("on node two")
    browser.go("clients")
    browser.sees("reader", "two", within="//tbody")

    browser.go("test-client")
    browser.click("Watch", card("Watch"))
    browser.sees("Watching.")
    browser.click("Publish", card("Publish"))
    browser.sees("only a test", within=card("Seen events"))

    browser.click("Cluster", MENU)
    row = f"{card('Nodes')}//tr[td[1] = 'two']"
    browser.sees("serving", "MiB", within=row)
    browser.click("1", within=row)
    browser.sees("plant", "two", within="//tbody")
    browser.driver.back()
    browser.click("Drain", within=row)
    browser.click("Drain", within=DIALOG)
    browser.sees("draining", within=row)
    browser.click("Resume", within=row)
    browser.sees("serving", within=row)
    two.kill()
    for page in ["clients", "", "service", "cluster"]:
        browser.go(page)
        browser.sees("The part of the node two is missing: it is dead.")
    browser.click("Forget", within=row)
    browser.until(lambda: "two" not in browser.text(card("Nodes")))
