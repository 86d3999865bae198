"""Results as Markdown tables."""

from collections.abc import Iterable, Iterator
from typing import Any

from .ceilings import COPY, DISK, PAGEABLE, PINNED
from .contenders import BY_ROW, INDEXED, OURS, PEERS, SELECT, SHUFFLED, TAKE
from .run import MODES, Record
from .targets import RUST


def where(records: list[Record], **wanted: Any) -> list[Record]:
    return [record for record in records if all(record.get(key) == value for key, value in wanted.items())]


def distinct(records: list[Record], key: str) -> list[Any]:
    return list(dict.fromkeys(record[key] for record in records))


def best(records: list[Record], *contenders: str, **wanted: Any) -> float | None:
    """The highest rate of any of these contenders, with any setting."""
    rates = (record["rows_per_s"] for record in where(records, **wanted) if record["contender"] in contenders)
    return max(rates, default=None)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def _rate(rate: float | None) -> str:
    return _number(rate / 1e6) if rate else ""


def _ratio(ours: float | None, theirs: float | None) -> str:
    return f"{_number(ours / theirs)}x" if ours and theirs else ""


def _share(ours: float | None, ceiling: float | None) -> str:
    return f"{ours / ceiling:.0%}" if ours and ceiling else ""


def _table(title: str, rows: Iterable[dict[str, Any]]) -> str:
    """Leaves out the columns that are empty."""
    rows = list(rows)
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if any(r.get(name) for r in rows)]
    lines = [names, *([str(row.get(name, "")) for name in names] for row in rows)]
    head, *body = ("| " + " | ".join(line) + " |" for line in lines)
    return "\n".join([title, "", head, "|---" * len(names) + "|", *body]) if rows else ""


def _targets(records: list[Record], ours: str) -> Iterator[dict[str, Any]]:
    for workload in distinct(where(records, contender=ours), "workload"):
        found = where(records, workload=workload)
        resident, streaming, direct = (best(found, ours, mode=mode) for mode in ("resident", "streaming", "direct"))
        peer = best(found, SELECT, TAKE, INDEXED)
        row = {"workload": workload, "bunch": found[0]["bunch"], "resident": _rate(resident)}
        row |= {name: _rate(best(found, name)) for name in (SELECT, TAKE, INDEXED)}
        row["vs the faster" if best(found, TAKE) else "vs that"] = _ratio(resident, peer)
        row |= {SHUFFLED: _rate(best(found, SHUFFLED)), f"vs {SHUFFLED}": _ratio(resident, best(found, SHUFFLED))}
        if ours == OURS:
            row |= {BY_ROW: _rate(best(found, BY_ROW)), f"vs {BY_ROW}": _ratio(resident, best(found, BY_ROW))}
        row |= {"streaming": _rate(streaming), "vs resident": _ratio(streaming, resident)}
        row |= {"direct": _rate(direct)}
        row["direct vs the faster" if best(found, TAKE) else "direct vs that"] = _ratio(direct, peer)
        row |= {name: _rate(best(found, name)) for name in (COPY, PINNED, PAGEABLE)}
        row["resident, of the copy"] = _share(resident, best(found, COPY))
        row["direct, of the copy"] = _share(direct, best(found, COPY))
        yield row | {"streaming vs pinned": _ratio(streaming, best(found, PINNED))}


def _epochs(records: list[Record]) -> Iterator[dict[str, Any]]:
    for workload in distinct(records, "workload"):
        for mode in MODES:
            found = where(records, workload=workload, mode=mode)
            for size in distinct(found, "bunch"):
                ours = best(found, OURS, bunch=size)
                row = {"workload": workload, "mode": mode, "bunch": size, OURS: _rate(ours)}
                row["vs the fastest peer"] = _ratio(ours, best(found, *PEERS, bunch=size))
                row |= {name: _rate(best(found, name, bunch=size)) for name in PEERS}
                yield row | {"ceiling": _rate(best(found, COPY, PINNED, DISK, bunch=size))}


def _start(records: list[Record]) -> Iterator[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for record in records:
        name = f"{OURS}, {record['setting']}" if record["contender"] == OURS else record["contender"]
        column = f"{record['workload']}, {_number(record['data_bytes'] / 1e9)} GB"
        cell = f"{_number(record['first_bunch_s'] * 1e3)} ms, {record['peak_bytes'] / 1e6:,.0f} MB"
        rows.setdefault(name, {"contender": name})[column] = cell
    return iter(rows.values())


def markdown(results: dict[str, Any]) -> str:
    def part(name: str) -> list[Record]:
        return where(results["records"], part=name)

    def sentence(title: str, items: list[str]) -> str:
        return f"{title}: {'; '.join(items)}." if items else ""

    blocks = [
        sentence("Machine", [f"{name} {value}" for name, value in results["machine"].items()]),
        *results["notes"],
        f"All {len(part('check'))} checks of the delivered rows passed." if part("check") else "",
        _table("Delivery alone from Python, in M rows/s:", _targets(part("targets"), OURS)),
        _table("Delivery alone from Rust, in M rows/s:", _targets(part("targets"), RUST)),
        sentence(
            "Microseconds for a bunch of 32 narrow rows and their labels",
            [f"{record['us_per_bunch']:.2f} with {record['setting']}" for record in part("handover")],
        ),
        _table("With a consumer that reads every bunch, in M rows/s:", _epochs(part("epochs"))),
        sentence("Compressed sizes", [f"{record['workload']} {record['share']:.0%}" for record in part("packed")]),
        _table("Time to the first bunch and peak memory, from warm files:", _start(part("start"))),
        sentence(
            "Share of a core while idle",
            [f"{record['workload']}, {record['setting']}: {record['cores']:.2%}" for record in part("idle")],
        ),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"
