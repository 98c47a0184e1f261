"""The sidebar in a real Lab, fed a made-up event stream: prices, hostile text and great numbers."""

import re
import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from sky_jupyter.client import Client
from sky_jupyter.home import Home, user_name
from sky_jupyter.records import AutostopInfo
from sky_jupyter.service_records import ReplicaInfo, VersionInfo
from sky_jupyter.state.database import Database
from sky_jupyter.state.models import UsageInterval
from tests.bill.history import add_cluster
from tests.support import fleet
from tests.support.accessibility import axe_violations
from tests.support.homes import dispose_of
from tests.support.lab import Lab, dismiss_notifications, set_theme, show_sidebar, terminal_text
from tests.support.waiting import eventually

pytestmark = [pytest.mark.journey, pytest.mark.exhaustive]

HOSTILE = "<img src=x onerror=window.hacked=1>é"
STAND_IN_SOCKET = """window.WebSocket = new Proxy(WebSocket, {construct(Real, [url, ...rest]) {
  if (!String(url).includes('/socket/events')) return new Real(url, ...rest);
  const socket = {close() {}};
  window.deliver = text => socket.onmessage({data: Uint8Array.from(text, c => c.charCodeAt(0))});
  setInterval(() => deliver(': alive\\n\\n'), 1000);
  return socket;
}})"""


class Stream:
    """A new tab, whose event socket says what the test sends."""

    def __init__(self, lab):
        self.page = lab.page()
        self.sidebar = show_sidebar(self.page)

    def send(self, *pieces):
        self.page.evaluate("all => all.forEach(deliver)", [it.decode("latin-1") for it in pieces])

    def notifications(self):
        self.page.evaluate("jupyterapp.commands.execute('apputils:display-notifications')")
        return self.page.locator(".jp-Notification-Center .jp-toast-message")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("sidebar-home")
    with Lab(tmp_path_factory.mktemp("root"), {"SKY_JUPYTER_HOME": str(home)}) as lab:
        lab.sky_home = Home(home)
        lab.browser.add_init_script(STAND_IN_SOCKET)
        yield lab
    dispose_of(home)


@pytest.fixture(scope="module")
def shared_stream(lab):
    return Stream(lab)


@pytest.fixture
def stream(shared_stream):
    shared_stream.send(fleet.snapshot([], []))
    expect(shared_stream.sidebar).to_contain_text("No clusters")
    dismiss_notifications(shared_stream.page)
    return shared_stream


def post(lab, route, **body):
    Client(lab.sky_home).connection.send("POST", route, body)


@pytest.fixture
def past_costs(lab):
    """Two days of a deleted cluster, in the state of the real broker behind the page."""
    Client(lab.sky_home).status()
    owner, now = user_name(), time.time()
    database = Database(lab.sky_home.database)
    with database.write() as session:
        noon = time.mktime((*time.localtime(now - 86400)[:3], 12, 0, 0, 0, 0, -1))
        hours = [(noon - 86400, noon - 79200, 4), (noon, noon + 3600, 4)]
        add_cluster(session, owner, HOSTILE, hours)
    yield
    with database.write() as session:
        session.execute(delete(UsageInterval))
    database.close()


def every_state(root):
    busy = fleet.cluster(
        1,
        name="train",
        num_nodes=2,
        hourly_usd=4,
        node_ips=["10.0.0.2", "10.0.0.3"],
        autostop=AutostopInfo(30),
        notebook=f"{root}/train.ipynb",
        labels={"team": HOSTILE},
        settled_usd=10,
        billing_since=time.time() - 1800,
        budget_deadline=time.time() + 7000,
    )
    idle = fleet.cluster(2, autostop=AutostopInfo(30), autostop_at=time.time() + 900)
    stuck = fleet.cluster(3, status="INIT", target="down", reason=HOSTILE, hourly_usd=0.25)
    outside = f"{root}-other/{HOSTILE}.ipynb"
    stopped = fleet.cluster(4, status="STOPPED", target="stopped", notebook=outside)
    jobs = [
        fleet.job(busy, 1, "FAILED", reason="It exited with code 1."),
        fleet.job(busy, 2, "SUCCEEDED"),
        fleet.job(busy, 3, name=HOSTILE),
        fleet.job(busy, 4, "PENDING", reason="Waiting for A10:1."),
    ]
    return [busy, idle, stuck, stopped], jobs


@pytest.mark.exhaustive
def test_history_is_not_announced_and_a_burst_is_one_notification(lab):
    stream = Stream(lab)
    cluster = fleet.cluster(1)
    stream.send(fleet.snapshot([cluster], [fleet.job(cluster, 1, "FAILED")]))
    expect(stream.sidebar).to_contain_text("FAILED")
    ends = [fleet.job(cluster, n, "FAILED" if n < 5 else "SUCCEEDED") for n in range(2, 1002)]
    stream.send(b"".join(map(fleet.change, ends + ends[:1])))

    expect(stream.page.locator(".Toastify__toast")).to_contain_text("1,000 jobs ended")
    expect(stream.notifications()).to_have_text(["1,000 jobs ended, of which 3 failed."])
    stream.page.close()


def test_every_state_reads_as_text_and_passes_axe_in_both_themes(stream, lab, past_costs):
    page, sidebar = stream.page, stream.sidebar
    post(lab, "/budgets", total_usd=50, since=1)
    text = fleet.snapshot(*every_state(lab.root))
    within_a_character = text.index("é".encode()) + 1
    stream.send(text[:within_a_character], text[within_a_character:])
    sidebar.get_by_role("button", name="train", exact=True).click()

    # The stopped one costs nothing, and the one being deleted still may.
    expect(sidebar.get_by_role("definition")).to_have_text(
        ["1", "3", "$6.25/h", re.compile(r"\$12\.\d\d"), "$38.00"]
    )
    expect(sidebar.locator(".sky-panel-cluster")).to_contain_text(
        [f"team={HOSTILE}", "stops in 1", HOSTILE, f"{HOSTILE}.ipynb"]
    )
    expect(sidebar.get_by_role("button", name=".ipynb")).to_have_text(["train.ipynb"])
    spent = page.locator(".sky-status-item")
    expect(spent).to_contain_text(re.compile(r"\$6.25/h · \$12\.\d\d spent"))
    expect(sidebar.locator(".sky-panel-cluster").first).to_contain_text(
        "spent budget ends it in 1h"
    )
    sidebar.get_by_role("button", name="Costs").click()
    costs = sidebar.get_by_role("region", name="Costs")
    expect(costs).to_contain_text("$38.00 of $50.00 left $12.00 in the last 30 days")
    expect(costs.get_by_role("list", name="by day").get_by_role("listitem")).to_have_count(2)
    expect(costs.get_by_role("list", name="by cluster")).to_have_text(f"{HOSTILE} (deleted)$12.00")
    assert axe_violations(page, "#sky-jupyter-sidebar") == []
    post(lab, "/budgets/clear")
    assert sidebar.locator(".sky-panel-body").first.evaluate("e => e.scrollWidth == e.clientWidth")

    sidebar.get_by_role("button", name="Cancel job 3").first.click()
    expect(page.locator(".jp-Dialog")).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")
    assert page.locator("img[src=x]").count() == 0

    for theme in ("Dark", "Light"):
        set_theme(page, theme)
        for state, sign in [(fleet.snapshot([], []), "No clusters"), (text, "$6.25/h")]:
            stream.send(state)
            expect(sidebar).to_contain_text(sign)
            for name in sidebar.get_by_role("button", name="train", exact=True).all():
                name.click()
            assert axe_violations(page, "#sky-jupyter-sidebar, .sky-status-item") == []


def troubled_service():
    now, paid = time.time(), {"infra": "oci/us-ashburn-1", "resources": "A10:1", "hourly_usd": 2}
    service = fleet.service(
        "chat",
        version=3,
        reason=HOSTILE,
        endpoint="https://chat.example:8443",
        audience="Anyone who has its token can reach it.",
        warnings=[HOSTILE],
        ready_replicas=1,
        target_replicas=2,
        hourly_usd=2.25,
        replicas=[
            ReplicaInfo(1, 2, "READY", now - 900, cluster="chat-1", spot=True, **paid),
            ReplicaInfo(2, 3, "FAILED_PROBING", now - 90, HOSTILE, ended_at=now, **paid),
        ],
        versions=[
            VersionInfo(1, "SUPERSEDED", now - 7200, "rolling", ""),
            VersionInfo(2, "FAILED", now - 900, "rolling", ""),
            VersionInfo(3, "FAILED", now - 90, "blue_green", "", HOSTILE, rollback_of=1),
        ],
    )
    gateway = fleet.cluster(2, name="chat-gateway", service="chat", hourly_usd=0.25)
    return service, [fleet.cluster(1, name="chat-1", service="chat"), gateway]


def test_a_services_clusters_show_under_it_and_count_in_the_spend(stream):
    page, sidebar = stream.page, stream.sidebar
    service, owned = troubled_service()
    serving = fleet.job(owned[0], 1)
    stream.send(fleet.snapshot([*owned, fleet.cluster(3)], [serving], services=[service]))
    expect(sidebar.get_by_role("heading")).to_have_text(["Services 1", "Clusters 1", "Storage"])
    expect(sidebar.get_by_role("definition")).to_have_text(["0", "3", "$4.25/h"])
    row = sidebar.locator(".sky-panel-service")
    expect(row).to_contain_text("1/2 replicas ready $2.25/h version 3 failed")

    for theme in ("Dark", "Light"):
        set_theme(page, theme)
        # Lab hides the sidebar for a moment, which may fold it.
        name = row.get_by_role("button", name="chat", exact=True)
        if name.get_attribute("aria-expanded") == "false":
            name.click()
        expect(row.locator(".sky-panel-reason")).to_contain_text([HOSTILE] * 4)
        assert axe_violations(page, "#sky-jupyter-sidebar") == []
    assert page.locator("img[src=x]").count() == 0
    expect(row.get_by_role("button", name="back to version")).to_have_count(1)
    expect(row.get_by_role("button", name="Remove replica")).to_have_count(1)

    row.get_by_role("button", name="Actions for chat-gateway").click()
    items = page.locator(".lm-Menu").get_by_role("menuitem")
    expect(items).to_have_text(["Open Terminal", "Open Port…", "Show Charts", "Show Timeline"])
    page.keyboard.press("Escape")
    may_delete = "cluster => jupyterapp.commands.isEnabled('sky-jupyter:down', {cluster})"
    assert [page.evaluate(may_delete, name) for name in ("chat-1", "c3")] == [False, True]

    # What may still bill is never out of sight.
    stream.send(fleet.change(fleet.service("chat", status="DELETED")))
    expect(sidebar.get_by_role("heading")).to_have_text(["Clusters 3", "Storage"])


def test_a_notification_shows_names_and_reasons_as_text(stream):
    cluster = fleet.cluster(1)
    toast = stream.page.locator(".Toastify__toast")
    failed = fleet.job(cluster, 9, "FAILED", name=HOSTILE, reason="<b>[x](y)</b>")
    stream.send(fleet.snapshot([cluster], []), fleet.change(failed))
    expect(toast).to_contain_text(f"Job 9 ({HOSTILE}) on c1 failed. <b>[x](y)</b>")


def test_a_change_shows_while_the_user_types_on_and_after_the_last_key(stream):
    page = stream.page
    page.evaluate("""() => {
      const editor = Object.assign(document.createElement('div'), {className: 'cm-editor'});
      document.body.append(editor);
      window.press = () => editor.dispatchEvent(new KeyboardEvent('keydown', {key: 'a'}));
      press();
      window.typing = setInterval(press, 20);
    }""")
    stream.send(fleet.change(fleet.cluster(1, reason="While typing.")))
    expect(stream.sidebar).to_contain_text("While typing.")

    change = fleet.change(fleet.cluster(1, reason="Afterwards.")).decode()
    page.evaluate("text => { clearInterval(typing); press(); deliver(text) }", change)
    expect(stream.sidebar).to_contain_text("Afterwards.")


def test_a_command_in_a_reason_is_set_as_code_and_stays_text(stream):
    stream.send(fleet.change(fleet.cluster(1, reason=f"Run `{HOSTILE}` or ` not.")))
    reason = stream.sidebar.locator(".sky-panel-reason")
    expect(reason).to_have_text(f"Run {HOSTILE} or ` not.")
    expect(reason.locator("code")).to_have_text(HOSTILE)


def test_a_refused_action_shows_the_brokers_reason(stream):
    stream.send(fleet.snapshot([fleet.cluster(1, name="unknown")], []))
    stream.sidebar.get_by_role("button", name="Stop unknown").click()
    dialog = stream.page.locator(".jp-Dialog", has_text="Could not stop unknown")
    expect(dialog).to_contain_text("'unknown'")
    stream.page.keyboard.press("Escape")


def test_a_name_is_one_word_to_the_terminals_shell(stream, lab):
    name = f"a'; touch {lab.root}/b; '\\ $(touch {lab.root}/c)"
    stream.send(fleet.snapshot([fleet.cluster(1, name=name)], []))
    stream.sidebar.get_by_role("button", name=f"Open a terminal on {name}").click()
    eventually(lambda: re.search("Error: .*a'; touch", terminal_text(stream.page)))
    assert list(lab.root.iterdir()) == []


@pytest.mark.exhaustive
def test_a_large_fleet_renders_a_page_and_nothing_while_hidden(stream):
    page, sidebar = stream.page, stream.sidebar
    stream.send(fleet.large_snapshot())
    expect(page.locator(".sky-status-item")).to_have_text("500 jobs · 500 clusters · $1000.00/h")
    expect(sidebar.get_by_role("listitem")).to_have_count(40)
    sidebar.get_by_role("button", name="Show 20 more of 480").click()
    expect(sidebar.get_by_role("listitem")).to_have_count(60)
    sidebar.get_by_role("searchbox").fill("C499")
    expect(sidebar.get_by_role("listitem")).to_have_count(21)

    page.evaluate("jupyterapp.shell.activateById('filebrowser')")
    stream.send(fleet.change(fleet.cluster(0, status="DELETED")))
    expect(page.locator(".sky-status-item")).to_contain_text("499 jobs · 499 clusters")
    expect(sidebar.locator(".sky-panel")).to_have_count(0)

    page.locator(".sky-status-item").click()
    expect(sidebar.get_by_role("heading")).to_have_text(["Clusters 499", "Jobs 9980", "Storage"])
