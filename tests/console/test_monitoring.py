"""The alert rules and the dashboard in packaging/, as promtool sees them."""

import json
import re
import subprocess
from pathlib import Path

import pytest

PACKAGING = Path(__file__).parents[2] / "packaging"
RULES, DASHBOARD = PACKAGING / "prometheus-alerts.yml", PACKAGING / "grafana-dashboard.json"

# For each alert: a series, its values in trouble, and its values in health, a minute apart.
RISES, LEVEL = "0+1x30", "5x30"
CASES = {
    "Down": ("up", "0x30", "1x30"),
    "StoreFailing": ("cosnotify_store_failing", "1x30", "0x30"),
    "DiskFillingUp": ("cosnotify_store_free_bytes", "1000-10x30", "1000-1x30"),
    "MemoryNearCeiling": ("cosnotify_memory_used_bytes", "95x30", "50x30"),
    "ConsumerBehind": ("cosnotify_oldest_event_age_seconds", "0+60x30", LEVEL),
    "EventsLost": ('cosnotify_events_dropped_total,reason="overflow"', RISES, LEVEL),
    "EventsRefused": ("cosnotify_events_refused_total", RISES, LEVEL),
    "ClientsDropped": ('cosnotify_teardowns_total,reason="ping_failed"', RISES, LEVEL),
    "ConnectionsRefused": ("cosnotify_connections_refused_total", RISES, LEVEL),
    "LeaseNotHeld": ("cosnotify_lease_held", "0x30", "1x30"),
    "NodeFailed": ('cosnotify_nodes,state="dead"', "1x30", "0x30"),
    "ChannelsUnowned": ("cosnotify_unowned_channels", "1x30", "0x30"),
    "LeaseLost": ("cosnotify_leases_lost_total", RISES, LEVEL),
    "LeaseUnsteady": ("cosnotify_lease_renewals_failed_total", RISES, LEVEL),
    "ChannelLeftAbruptly": ('cosnotify_moves_total,kind="lost"', RISES, LEVEL),
}


@pytest.fixture
def promtool(tmp_path):
    def run(verb, document):
        # JSON is YAML too.
        (tmp_path / "input.yml").write_text(json.dumps(document))
        command = ["promtool", verb, "rules", tmp_path / "input.yml"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_each_alert_fires_for_its_trouble_alone(promtool):
    def scenario(troubled):
        series = [("cosnotify_max_memory_bytes", "100x30")]
        series += [(name, bad if alert == troubled else good) for alert, (name, bad, good) in CASES.items()]
        firing = [{"labels": f'{{alertname="Cosnotify{troubled}"}}', "value": 1}] if troubled else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": selector(name), "values": values} for name, values in series],
            "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": firing}],
        }

    def selector(text):
        name, *labels = text.split(",")
        return name + "{" + ",".join(['job="cosnotify"', 'instance="one"', *labels]) + "}"

    assert re.findall(r"alert: Cosnotify(\w+)", RULES.read_text()) == list(CASES)
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    promtool("test", {"rule_files": [str(RULES)], "tests": [scenario(alert) for alert in [None, *CASES]]})


def test_the_dashboards_queries_are_sound(promtool):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) >= len(panels) > 0
    rules = [
        {"record": f"query_{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    promtool("check", {"groups": [{"name": "dashboard", "rules": rules}]})


def test_both_use_only_metrics_that_the_service_has(service, cluster):
    [node] = cluster.start("[channels.plant]\n", count=1)
    node.operate("channel", "show", "plant")
    token = (service.data / "admin.token").read_text().strip()
    scraped = node.request("/metrics")[1] + service.fetch("admin", "GET", "metrics", token=token)
    used = set(re.findall(r"cosnotify_\w+", RULES.read_text() + DASHBOARD.read_text()))
    assert used and used - set(re.findall(r"^cosnotify_\w+", scraped, re.MULTILINE)) == set()
