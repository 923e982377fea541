"""The ways of being idle or slow, as bytes of HTTP/1.1 and HTTP/2."""

from crowd import Habit
from harness import HOST

BODY_BYTES = 100_000
DATA, HEADERS, SETTINGS = 0, 1, 4
ACK, END_HEADERS = 1, 4


def head(line: str, fields: dict[str, str]) -> bytes:
    lines = [f"{line} HTTP/1.1", f"host: {HOST}", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def over_http(key: str, endpoint: str) -> dict[str, Habit]:
    infer, length = f"POST /v2/models/{endpoint}/infer", {"content-length": str(BODY_BYTES)}
    return {
        "silent": Habit(),
        "idle": Habit(head("GET /healthz", {})),
        "slow-head": Habit(f"{infer} HTTP/1.1\r\nx-slow: ".encode(), b"a"),
        "slow-body": Habit(head(infer, length), b" "),
        "slow-body-key": Habit(head(infer, length | {"authorization": f"Bearer {key}"}), b" "),
        "unread": Habit(head("GET /api/v1/openapi.json", {})),
    }


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0) + frame(SETTINGS, ACK, 0)


def call(method: str, key: str | None) -> bytes:
    """The start of a call. Each field is an HPACK literal, whose texts must be under 127 bytes."""
    path = f"/inference.GRPCInferenceService/{method}"
    fields = {":method": "POST", ":scheme": "http", ":authority": HOST, ":path": path}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    fields |= {"authorization": f"Bearer {key}"} if key else {}
    block = "".join(f"\0{len(name):c}{name}{len(value):c}{value}" for name, value in fields.items())
    return PREFACE + frame(HEADERS, END_HEADERS, 1, block.encode())


def over_grpc(key: str) -> dict[str, Habit]:
    length, one_byte = frame(DATA, 0, 1, b"\0" + BODY_BYTES.to_bytes(4)), frame(DATA, 0, 1, b"\0")
    return {
        "silent": Habit(),
        "idle": Habit(PREFACE),
        "slow-body": Habit(call("ModelInfer", None) + length, one_byte),
        "slow-body-key": Habit(call("ModelInfer", key) + length, one_byte),
        "idle-stream-key": Habit(call("ModelStreamInfer", key)),
    }
