"""A release of the packaged chart on the test cluster, in a namespace with restricted Pod Security."""

import http.client
import json
import secrets

from support.api import Client
from support.install import TOP, attempt, output, package
from support.variables import variable
from support.waiting import PATIENCE, until

# The test cluster's own address, which its pods reach.
NODE = "10.244.0.1"


class Remote(Client):
    """Its `server` is an address."""

    def connect(self):
        return http.client.HTTPConnection(self.server, 8080, timeout=PATIENCE)


def load_images():
    variable("ANSER_TEST_KUBECONFIG")
    for archive in ["anser_*.oci.tar", "anser-python_*.oci.tar"]:
        output(attempt(TOP / "infra/scripts/test-cluster", "import-archive", package(archive)))


class Release:
    def __init__(self, folder):
        self.namespace, self.values = f"anser-system-{secrets.token_hex(3)}", folder / "values.json"
        self._flags = ["--kubeconfig", variable("ANSER_TEST_KUBECONFIG"), "--namespace", self.namespace]
        self._helm = output(attempt(TOP / "infra/scripts/install-tool", "helm"))
        self._home = {"HOME": str(folder)}

    def __enter__(self):
        self.kubectl("create", "namespace", self.namespace)
        self.kubectl("label", "namespace", self.namespace, "pod-security.kubernetes.io/enforce=restricted")
        return self

    def __exit__(self, *_):
        # pytest shows it if the test has failed.
        print(
            self.try_kubectl(
                "logs", "--selector=app.kubernetes.io/name=anser", "--prefix", "--tail=40"
            ).stdout
        )
        self.helm("uninstall", "anser", "--ignore-not-found")
        self.kubectl("delete", "namespace", self.namespace, "--wait=false")

    def try_kubectl(self, *arguments, stdin=""):
        return attempt("kubectl", *self._flags, *arguments, stdin=stdin)

    def kubectl(self, *arguments, stdin=""):
        return output(self.try_kubectl(*arguments, stdin=stdin))

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def helm(self, *arguments):
        return output(attempt(self._helm, *self._flags, *arguments, env=self._home))

    def add_secret(self, name, texts):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": texts}
        self.kubectl("create", "--filename=-", stdin=json.dumps(secret))

    def install(self, **values):
        """Or upgrade."""
        self.values.write_text(json.dumps(values))
        self.helm("upgrade", "--install", "anser", package("anser-*.tgz"), "--values", self.values)
        self.await_rollout()

    def await_rollout(self):
        def is_done():
            whole = self.get("statefulset/anser")
            status, replicas = whole["status"], whole["spec"]["replicas"]
            is_seen = status.get("observedGeneration") == whole["metadata"]["generation"]
            assert not any(self.restarts()), self.try_kubectl("logs", "statefulset/anser").stdout
            return is_seen and status.get("updatedReplicas") == status.get("readyReplicas") == replicas

        until(
            lambda: self.try_kubectl("rollout", "status", "statefulset/anser", "--timeout=5s") and is_done(),
            "the pods are ready",
        )

    def pods(self):
        return {it["metadata"]["name"]: it for it in self.get("pods")["items"]}

    def restarts(self):
        return [
            it["restartCount"]
            for pod in self.pods().values()
            for it in pod["status"].get("containerStatuses", [])
        ]

    def addresses(self):
        return {name: pod["status"]["podIP"] for name, pod in self.pods().items()}

    def service(self):
        return self.get("service/anser")["spec"]["clusterIP"]

    def in_pod(self, *arguments):
        return self.try_kubectl("exec", "anser-0", "--", "anser", *arguments)

    def operator_key(self, client=Remote):
        """A new one, once each gateway has it. They look for another process's changes within a second."""
        key = output(self.in_pod("operator-key", "issue"))
        gateways = [client(address, key) for address in self.addresses().values()]
        until(lambda: all(it.get("whoami").status == 200 for it in gateways), "the gateways have the key")
        return key
