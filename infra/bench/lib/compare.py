"""The headline benchmark: Anser against its peers on the MLP, in interleaved rounds."""

import os
from collections import defaultdict
from statistics import median

from harness import BenchError, run_command, verdict
from isolation import install_and_isolate
from load import Result
from measure import FASTEST_FORM, available_peers, measure
from rounds import announced, parse_command, spread

MODEL = "mlp"
MANY, ONE = 64, 1
# Anser's form, the peer and its form, and the least ratio of their QPS with many clients.
QPS_TARGETS = [("binary", "mosec", "raw", 2), ("json", "triton", "json", 5), ("grpc", "triton", "grpc", 3)]
EXTRA_FORMS = {"anser": ["grpc", "json"], "triton": ["grpc", "json"]}
ANSER = ("anser", FASTEST_FORM["anser"])

# The results of all rounds at one client count, by peer and request form.
Rows = dict[tuple[str, str], list[Result]]


def chosen_peers() -> list[str]:
    """Anser's rivals in this run."""
    available = available_peers()
    peers = os.environ.get("PEERS", "").replace(",", " ").split() or available
    if unknown := [peer for peer in peers if peer not in available]:
        raise BenchError(f"PEERS names {', '.join(unknown)}; choose from {', '.join(available)}")
    return [peer for peer in dict.fromkeys(peers) if peer != "anser"]


def run_rounds(peers: list[str], rounds: int, seconds: float) -> tuple[dict[int, Rows], list[str]]:
    """Interleaving spreads the machine's slow spells over all servers. Returns results and failures."""
    tables: dict[int, Rows] = {MANY: defaultdict(list), ONE: defaultdict(list)}
    failures = []
    for _ in announced(rounds):
        for clients, rows in tables.items():
            for peer in ["anser", *peers]:
                forms = [FASTEST_FORM[peer], *EXTRA_FORMS.get(peer, [])]
                try:
                    for form, result in measure(peer, MODEL, forms, clients, seconds).items():
                        rows[peer, form].append(result)
                        print(f"  {peer:<11}{result}", flush=True)
                except BenchError as error:
                    failures.append(str(error))
                    print(f"  FAILED {error}", flush=True)
    return tables, failures


def qps(results: list[Result]) -> float:
    return median(result.qps for result in results)


def p50(results: list[Result]) -> float:
    return median(result.p50 for result in results)


def print_table(clients: int, rows: Rows) -> None:
    lines = [["server", "form", "QPS", "p50 ms", "p99 ms", "Anser QPS / this", "this p50 / Anser"]]
    for (peer, form), results in sorted(rows.items(), key=lambda row: -qps(row[1])):
        line = [peer, form, spread([r.qps for r in results], ",.0f")]
        line += [spread([r.p50 for r in results], ".3f"), spread([r.p99 for r in results], ".3f")]
        if anser := rows.get(ANSER):
            line += [f"{qps(anser) / qps(results):.2f}x", f"{p50(results) / p50(anser):.2f}x"]
        else:
            line += ["-", "-"]
        lines.append(line)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{clients} client{'s' if clients > 1 else ''}: median (range) over rounds")
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def throughput_target(rows: Rows, peers: list[str], form: str, peer: str, peer_form: str, least: int) -> bool:
    target = f"at {MANY} clients, Anser ({form}) has at least {least}x the QPS of {peer} ({peer_form})"
    if peer not in peers:
        print(f"SKIP  {target}: {peer} is not in PEERS")
        return True
    anser, rival = rows.get(("anser", form)), rows.get((peer, peer_form))
    if not anser or not rival:
        return verdict(False, f"{target}: results are missing")
    ratio = qps(anser) / qps(rival)
    return verdict(ratio >= least, f"{target}: {ratio:.2f}x")


def latency_target(rows: Rows, peers: list[str]) -> bool:
    target = "at 1 client, Anser's p50 is below every peer's"
    if not peers:
        print(f"SKIP  {target}: PEERS names no other server")
        return True
    rivals = [(peer, FASTEST_FORM[peer]) for peer in peers]
    if any(row not in rows for row in [ANSER, *rivals]):
        return verdict(False, f"{target}: results are missing")
    best, name = min((p50(rows[row]), row[0]) for row in rivals)
    anser = p50(rows[ANSER])
    return verdict(anser < best, f"{target}: {anser:.3f} ms, and the best peer, {name}, has {best:.3f} ms")


def main() -> bool:
    rounds, seconds = parse_command("compare", __doc__, 2.5)
    peers = chosen_peers()
    install_and_isolate(["anser", *peers], [MODEL])

    tables, failures = run_rounds(peers, rounds, seconds)
    for clients, rows in tables.items():
        print_table(clients, rows)
    print()
    for failure in failures:
        verdict(False, failure)
    if not failures:
        verdict(True, "no request failed, every checked answer was right, and Anser billed each answer once")
    met = [throughput_target(tables[MANY], peers, *target) for target in QPS_TARGETS]
    met.append(latency_target(tables[ONE], peers))
    return all(met) and not failures


if __name__ == "__main__":
    run_command(main)
