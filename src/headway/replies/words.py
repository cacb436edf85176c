"""Figures, as people read them."""

from zlib import crc32

from headway.context.meter import Compaction
from headway.context.usage import ContextUsage


def duration(seconds: float) -> str:
    minutes, hours, days = int(seconds // 60), int(seconds // 3600), int(seconds // 86400)
    if days:
        return f"{days}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes % 60:02}m"
    return f"{minutes}m" if minutes else f"{max(int(seconds), 0)}s"


def dollars(cost: float) -> str:
    return "under $0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def gauge(reading: ContextUsage) -> str:
    return f"{reading.gauge} {'~' if reading.estimated else ''}{reading.tokens:,} / {reading.window:,} tokens"


def gauge_line(reading: ContextUsage) -> str:
    return f"{gauge(reading)} · {reading.percent_remaining}% remaining"


def shrinkage(compaction: Compaction, estimated: bool) -> str:
    before, after = (f"{size:,}" if size else "N/A" for size in (compaction.before, compaction.after))
    return f"{before} → {'~' if estimated else ''}{after} tokens{' (estimate)' if estimated else ''}"


def one_line(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def short_tag(text: str) -> str:
    """Stands for a name or a key where a button has little room."""
    return f"{crc32(text.encode()):08x}"
