"""A loopback fake of Stripe's API. Prints its base URL, then serves until stdin closes."""

import sys
import threading

from listener import Server


def main() -> None:
    server = Server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    while sys.stdin.buffer.read(4096):
        pass


if __name__ == "__main__":
    main()
