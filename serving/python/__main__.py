"""Serves one Python model to a gateway: `python3 FOLDER ENGINE REPLY_BYTES`, among the model's files."""

import sys

from anser_handler import host

if __name__ == "__main__":
    host.main(engine=sys.argv[1], reply_bytes=int(sys.argv[2]))
