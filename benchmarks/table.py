"""The one table that every benchmark adds rows to."""

COLUMNS = ("What", "Ours", "Peer", "Ratio", "Target")


def row(what: str, ours: str, peer: str = "", ratio: str = "", target: str = "") -> None:
    print("|", " | ".join([what, ours, peer, ratio, target]), "|", flush=True)
