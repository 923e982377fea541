"""The packages and the tarball, on a Debian that has never seen Anser and has no network."""

import base64
import json
import tarfile

import numpy as np
import pytest
import xgboost

from support import models
from support.batches import DOUBLING
from support.install import attempt, output, package, packages
from support.install_debian import Debian
from support.waiting import until

pytestmark = pytest.mark.install
SETTINGS = "/etc/anser/anser.toml"
AS_SERVICE = "cd /; runuser -u anser --"


@pytest.fixture
def plain():
    with Debian("plain") as debian:
        yield debian


@pytest.fixture(scope="module")
def furnished():
    with Debian("furnished") as debian:
        debian.run("dpkg -i /srv/anser_*.deb /srv/anser-host_*.deb; systemctl start anser")
        yield debian


def deploy(debian, key, name, file, content):
    debian.run(f"base64 -d >{file}", base64.b64encode(content).decode())
    debian.anser(key, f"deploy {file} --name {name}")


def infer(debian, key, name):
    return debian.json(key, f"infer {name} --data '[[1, 2]]'")["outputs"][0]["data"]


def tenant_with_model(debian):
    key = debian.anser(debian.operator_key(), "tenants create acme")
    deploy(debian, key, "double", "double.onnx", models.scale(2))
    assert infer(debian, key, "double") == [2, 4]
    return key


def requests_billed(debian, key):
    return sum(int(it["quantity"]) for it in debian.json(key, "usage")["items"] if it["meter"] == "requests")


def test_the_checksums_cover_every_file():
    checked = output(attempt("sha256sum", "--check", "SHA256SUMS", cwd=packages())).splitlines()

    assert set(checked) == {f"{it.name}: OK" for it in packages().iterdir() if it.name != "SHA256SUMS"}


def test_the_package_serves_and_bills_on_a_plain_debian_with_no_network(plain):
    assert plain.run("ls /sys/class/net") == "lo"
    plain.run("dpkg -i /srv/anser_*.deb")
    assert plain.unit("anser", "ActiveState") == "inactive" and not plain.run("ls -A /var/lib/anser")
    plain.run("systemctl enable --now anser")

    key = tenant_with_model(plain)
    rows = xgboost.DMatrix(np.array([[1, 2], [3, 4]]), [0, 1], nthread=1)
    booster = xgboost.train({"nthread": 1}, rows, 2)
    deploy(plain, key, "trees", "model.json", bytes(booster.save_raw("json")))

    assert infer(plain, key, "trees") == pytest.approx(booster.predict(rows)[:1])
    until(lambda: requests_billed(plain, key) == 2, "both requests are billed")
    plain.anser(plain.operator_key(), "billing verify")
    assert plain.run(f"stat -c %U /proc/{plain.unit('anser', 'MainPID')}") == "anser"
    assert plain.attempt(f"runuser -u nobody -- cat {SETTINGS}").returncode
    portal = (
        r"exec 3<>/dev/tcp/127.0.0.1/8080; printf 'GET / HTTP/1.0\r\nAccept: text/html\r\n\r\n' >&3; cat <&3"
    )
    assert "<script" in plain.run(portal)
    assert "anser" in plain.run("source /usr/share/bash-completion/completions/anser; complete -p anser")
    checks = json.loads(plain.attempt(f"{AS_SERVICE} anser doctor --json --config {SETTINGS}").stdout)[
        "items"
    ]
    assert checks and not [it for it in checks if it["status"] == "failed"]


def test_an_upgrade_restarts_the_service_and_a_purge_keeps_its_data(plain):
    plain.run(
        f"dpkg -i /srv/anser_*.deb; echo 'currency = \"EUR\"' >>{SETTINGS}; systemctl enable --now anser"
    )
    key, before = tenant_with_model(plain), plain.unit("anser", "MainPID")

    plain.run("dpkg -i /srv/anser_*.deb")
    plain.operator_key()
    assert plain.unit("anser", "MainPID") != before
    assert plain.json(key, "balance")["currency"] == "EUR"

    plain.run("dpkg --purge anser")
    assert plain.unit("anser", "ActiveState") == "inactive"
    assert not plain.run("find /etc /usr /var/cache -name '*anser*'")

    plain.run(f"dpkg -i /srv/anser_*.deb; echo 'currency = \"EUR\"' >>{SETTINGS}; systemctl start anser")
    plain.operator_key()
    assert infer(plain, key, "double") == [2, 4]
    until(lambda: requests_billed(plain, key) == 2, "the bill goes on from where it was")


def test_the_backup_service_makes_what_restores_and_drops_only_its_old_files(plain):
    plain.run("dpkg -i /srv/anser_*.deb; systemctl start anser")
    key = tenant_with_model(plain)
    assert plain.unit("anser-backup.timer", "UnitFileState") == "disabled"
    plain.run(
        "cd /var/backups/anser; touch -d '-30 days' anser-old.backup own; touch -d '-2 days' anser-new.backup"
    )

    plain.run("systemctl start anser-backup")

    made, *others = plain.run("ls /var/backups/anser").split()
    assert others == ["anser-new.backup", "own"]
    plain.run("systemctl stop anser; find /var/lib/anser -mindepth 1 -delete")
    plain.run(
        f"{AS_SERVICE} anser restore --config {SETTINGS} /var/backups/anser/{made}; systemctl start anser"
    )
    until(lambda: not plain.attempt("anser whoami", ANSER_API_KEY=key).returncode, "the tenant's key works")
    assert infer(plain, key, "double") == [2, 4]


def test_the_tarball_installs_under_any_prefix_and_its_removal_keeps_the_data(plain):
    plain.run("tar -xf /srv/anser_*.tar.gz; mv anser-* unpacked")
    assert plain.run("unpacked/bin/anser runtime") == "/root/unpacked/lib/anser/libonnxruntime.so"
    assert plain.run("ls unpacked/lib/anser/numpy/cp311-*/").endswith(".whl")
    assert "cannot see" in plain.attempt("unpacked/install /home/anser").stderr

    plain.run("unpacked/install /opt/anser; ln -s /opt/anser/bin/anser /usr/local/bin")
    plain.run("systemctl enable --now anser")
    key, before = tenant_with_model(plain), plain.unit("anser", "MainPID")
    plain.run(f"echo '# mine' >>{SETTINGS}; unpacked/install /opt/anser")
    plain.operator_key()
    assert plain.unit("anser", "MainPID") != before and infer(plain, key, "double") == [2, 4]

    plain.run("unpacked/install --remove /opt/anser")
    assert plain.unit("anser", "ActiveState") == "inactive"
    assert not plain.run("find /opt/anser ! -type d; find /etc/systemd -name 'anser*'")
    assert plain.has("/var/lib/anser/anser.db") and plain.run(f"tail -n 1 {SETTINGS}") == "# mine"


def test_systemd_finds_no_fault_in_the_units(furnished):
    units = "anser.service anser-jobs.service anser-backup.service anser-backup.timer anser-host.service"

    assert not furnished.run(f"systemd-analyze verify --man=no {units} 2>&1")


def test_the_server_accepts_every_setting_that_the_file_suggests(furnished):
    furnished.run(rf"sed -E 's/^#([a-z])/\1/' {SETTINGS} >all.toml")

    # The file is read first. With this flag, nothing that it names is reached.
    refusal = furnished.attempt("anser operator-key issue --config all.toml --data-dir /nowhere").stderr
    assert "all.toml" not in refusal and ("/nowhere" in refusal or "master.key" in refusal)


def test_a_handler_gets_numpy_from_the_package_and_runs_a_batch(furnished):
    assert furnished.attempt("python3 -c 'import numpy'").returncode
    key = furnished.anser(furnished.operator_key(), "tenants create handlers")
    furnished.run("mkdir handler; cat >handler/handler.py; echo '[3.0, 4]' >rows.jsonl", DOUBLING.decode())

    furnished.anser(key, "deploy handler --name handled")
    furnished.anser(key, "batch handled --data rows.jsonl --output results.jsonl")

    assert infer(furnished, key, "handled") == [2, 4]
    assert json.loads(furnished.run("cat results.jsonl")) == {"y": [6, 8]}
    wheels = furnished.run("cd /usr/lib/anser/numpy; ls */*.whl").split()
    assert [it.split("-")[0] for it in wheels] == ["cp310", "cp311", "cp312", "cp313"]
    assert "NumPy Developers" in furnished.run("cat /usr/share/doc/anser/licences/numpy.txt")
    furnished.anser(key, "endpoints delete handled")


def test_the_python_image_has_numpy_and_builds_environments(tmp_path):
    with tarfile.open(package("anser-python_*.oci.tar")) as archive:
        (layer,) = json.load(archive.extractfile("manifest.json"))[0]["Layers"]
        with tarfile.open(fileobj=archive.extractfile(layer)) as files:
            files.extractall(tmp_path, filter="fully_trusted")
    script = """
        python3 -c 'import numpy, ssl; assert ssl.create_default_context().get_ca_certs()'
        python3 -m venv /tmp/env
        /tmp/env/bin/python -m pip --version
    """
    enter = ["unshare", "--net", "--root", tmp_path, "/usr/bin/env", "-i", "PATH=/usr/bin"]

    assert output(attempt(*enter, "sh", "-ec", script)).startswith("pip ")
    assert (tmp_path / "usr/share/doc/coreutils/copyright").exists()


def test_a_job_runs_under_the_hardened_unit_and_outlasts_a_restart_but_not_a_removal(furnished):
    key = furnished.anser(furnished.operator_key(), "tenants create jobs")
    script = "grep -o eth0 /proc/net/dev; touch /tmp/file $ANSER_OUTPUT/file; echo ready; sleep 600"
    furnished.run("mkdir project")
    furnished.run(f"cd project; anser run --detach --name first -- sh -ec '{script}'", ANSER_API_KEY=key)

    def state():
        return furnished.json(key, "jobs show first")["state"]

    until(lambda: state() == "failed" or "ready" in furnished.anser(key, "jobs logs first"), "the job runs")
    assert furnished.anser(key, "jobs logs first").split() == ["eth0", "ready"]
    sleeper = furnished.run("grep -slzx 6[0]0 /proc/[0-9]*/cmdline | head -n 1")

    furnished.run("systemctl restart anser")
    furnished.operator_key()

    assert state() == "running" and sleeper and furnished.has(sleeper)

    furnished.run("dpkg --remove anser")
    until(lambda: not furnished.attempt("find /proc -maxdepth 1 -user anser").stdout, "nothing of it runs")
    furnished.run("dpkg -i /srv/anser_*.deb; systemctl start anser")
    furnished.operator_key()
    until(lambda: state() == "failed", "the job is known to be lost")


def test_the_agent_joins_and_reports_under_its_unit(furnished):
    operator = furnished.operator_key()
    furnished.write("/etc/default/anser-host", "ANSER_HOST_DOMAIN_TYPE=qemu\nANSER_HOST_CPU=1\n")

    furnished.run(f"anser-host join {furnished.anser(operator, 'hosts add one')}; systemctl start anser-host")

    until(lambda: furnished.json(operator, "hosts show one")["state"] == "ready", "the host is ready")
    assert "anser" in furnished.run("nft list tables")
    furnished.run("dpkg --purge anser-host")
    assert furnished.unit("anser-host", "ActiveState") == "inactive"
    assert furnished.has("/var/lib/anser-host/identity.json")
