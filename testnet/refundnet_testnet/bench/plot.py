"""Latency against load, as an SVG."""

from collections.abc import Iterator
from math import ceil, log10

from refundnet_testnet.bench.rig import Figures

_WIDTH, _HEIGHT = 720, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 690, 50, 360
_SERIES = {"single_curve": ("singly signed", "#0b62a4"), "batched_curve": ("100 per signature", "#c2570c")}
_LOWEST_MS = 10


def draw(figures: Figures) -> str:
    curves = {name: list(figures[name]) for name in _SERIES if name in figures}
    if "light" in figures:
        curves.setdefault("single_curve", []).insert(0, figures["light"])
    steps = [step for curve in curves.values() for step in curve]
    most_per_s = max((step["final_per_s"] for step in steps), default=0)
    tick_per_s = 500 * (1 + most_per_s // 4000)
    right_per_s = tick_per_s * (1 + most_per_s // tick_per_s)
    decades = ceil(log10(max([10 * _LOWEST_MS, *(step["p99_ms"] for step in steps)]) / _LOWEST_MS))

    def x(per_s: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * per_s / int(right_per_s), 1)

    def y(ms: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * log10(max(ms, _LOWEST_MS) / _LOWEST_MS) / decades, 1)

    def marks() -> Iterator[str]:
        for per_s in range(0, right_per_s + 1, tick_per_s):
            yield _text(x(per_s), _BOTTOM + 20, f"{per_s:,}", "middle")
        for ms in (times * _LOWEST_MS * 10**power for power in range(decades + 1) for times in (1, 3)):
            if y(ms) >= _TOP:
                yield f'<path d="M{_LEFT} {y(ms)}H{_RIGHT}" stroke="#ddd"/>'
                yield _text(_LEFT - 8, y(ms) + 4, f"{ms:,}", "end")
        for place, (name, curve) in enumerate(sorted(curves.items(), reverse=True)):
            label, colour = _SERIES[name]
            yield _text(_LEFT + 12, _TOP + 20 + 18 * place, label, "start", colour)
            for field, dashes in ("p50_ms", "none"), ("p99_ms", "5 4"):
                points = [(x(step["final_per_s"]), y(step[field])) for step in curve]
                path = " ".join(f"{across},{down}" for across, down in points)
                yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-dasharray="{dashes}"/>'
                yield from (
                    f'<circle cx="{across}" cy="{down}" r="3" fill="{colour}"/>' for across, down in points
                )

    title = "Milliseconds to a final receipt on four validators: p50 solid, p99 dashed"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
            'font-family="sans-serif" font-size="13" role="img">',
            f'<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>',
            _text(_LEFT, 28, title, "start"),
            _text((_LEFT + _RIGHT) / 2, _HEIGHT - 14, "final receipts a second", "middle"),
            *marks(),
            "</svg>\n",
        ]
    )


def _text(x: float, y: float, text: str, anchor: str, colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{text}</text>'
