"""How the portal's files are served. Its pages are in the other test_portal files."""

import gzip
import re

from playwright.sync_api import expect

from support.api import HOST, Client

AS_PAGE = {"Accept": "text/html,*/*"}


def test_every_address_of_the_portal_gets_the_page_with_a_new_nonce(server):
    replies = [Client(server).get(path, AS_PAGE) for path in ["/", "/t/acme/jobs/a.b"]]

    policies = [reply.headers["Content-Security-Policy"] for reply in replies]
    nonces = [re.search(r"'nonce-(\w+)'", policy)[1] for policy in policies]
    assert nonces[0] != nonces[1] and all(
        nonce in reply.text for nonce, reply in zip(nonces, replies, strict=True)
    )
    assert "frame-ancestors 'none'" in policies[0] and "unsafe" not in policies[0]


def test_a_wrong_path_of_the_api_or_of_a_file_is_still_an_error(server):
    for path in ["/api/v1/absent", "/v2/absent", "/assets/absent.js", "/assets/../../operator.key"]:
        assert Client(server).get(path, AS_PAGE).status == 404
    Client(server).get("/models").problem(404, "not_found")


def test_a_script_is_compressed_for_those_who_can_take_it(server):
    path = re.search(r'src="(/assets/[^"]+\.js)"', Client(server).get("/").text)[1]

    plain, packed = (Client(server).get(path, {"Accept-Encoding": it}) for it in ["identity", "gzip, br"])

    assert gzip.decompress(packed.body) == plain.body and "javascript" in plain.headers["Content-Type"]
    assert "immutable" in packed.headers["Cache-Control"]


def test_a_folder_can_replace_the_portal(cli, start_server):
    cli.write("dist", {"index.html": b"<p>ours", "assets/a.css": b"p {}"})

    client = Client(start_server(portal_dir=cli.folder / "dist"))

    assert [client.get(path).text for path in ["/", "/assets/a.css"]] == ["<p>ours", "p {}"]
    assert "npm run build" in cli.fails("serve", f"--listen={HOST}:0", "--portal-dir", "dist/assets")


def test_the_link_that_the_demo_prints_signs_in_once(cli, server, page):
    portal = [f"--portal-dir={it}" for it in [server.settings["portal_dir"]] if it]
    with cli.started("demo", f"--listen={HOST}:0", *portal) as demo:
        link = next(line.strip() for line in demo.stdout if "/enter#" in line)

        page.goto(link)

        page.get_by_role("link", name="Endpoints").first.click()
        expect(page.get_by_role("link", name="digits")).to_be_visible()
        url, token = link.split("/enter#")
        assert page.request.get(f"{url}/api/v1/operator/tenants").status == 200
        assert page.request.post(f"{url}/api/v1/auth/link", data={"token": token}).status == 404
        demo.terminate()
        demo.wait()
