"""The zoomable timeline and the episode chosen on it. assets/timeline.js gives them their controls."""

from pathlib import Path
from typing import Any

import numpy as np

from firstalarm.replay.events import Floats, Ints
from firstalarm.replay.spans import Spans
from firstalarm.replay.units import SECOND, format_seconds, format_time
from firstalarm.report import charts
from firstalarm.report.charts import BLUE, GREEN, INK, PLAIN_NUMBER, RED, SOFT, TIP, Chart, Spec
from firstalarm.report.lanes import LaneView
from firstalarm.report.page import Page
from firstalarm.report.signals import as_float32, margins, read_signals
from firstalarm.report.trace import STRETCHES

MAX_LISTED = 10_000
_LONGEST_REASON = 240
_COLUMNS = 1000
_GREY, _ORANGE = "#8794a6", "#e08a00"
# The strips above the plot, from the top, and their colours.
_STRIPS = {"detected": GREEN, "missed": RED, "alarm": BLUE, "false alarm": INK}
_STRIP_HEIGHT = 15
_UTC_LABELS = {
    "year": "%Y",
    "month": "%b %d",
    "week": "%b %d",
    "date": "%b %d",
    "hours": "%H:%M",
    "minutes": "%H:%M",
}
_UTC_LABELS |= {"seconds": "%H:%M:%S", "milliseconds": ":%S.%L"}


def _along(lane: LaneView, time: Ints) -> Floats:
    """Milliseconds since 1970, or the row where there is no clock."""
    return np.asarray(time / (10**6 if lane.timed else SECOND), np.float64)


def _score_axis(scores: Floats, threshold: float) -> Spec:
    low, high = float(scores.min(initial=threshold)), float(scores.max(initial=threshold))
    sizes = np.abs(scores[scores != 0])
    usual = abs(threshold) or (float(np.median(sizes)) if len(sizes) else 1.0)
    if max(-low, high) > 12 * usual:
        return charts.stretched("score", "Score", max(usual / 2, 1e-30), min(low, 0), 1.2 * max(high, 0))
    room = 0.04 * (high - low or 1)
    encoding = charts.quantity("score", "Score", domain=(low - room, high + room))
    encoding["scale"]["nice"] = False
    return encoding


def _spans(lane: LaneView) -> dict[str, Any]:
    episodes, trace = lane.episodes, lane.trace
    # Past this many, those that are too close to be told apart are joined.
    slack = (trace.last_time - trace.first_time) // STRETCHES * (len(episodes) > MAX_LISTED)
    hit = episodes.flagged > 0
    both = [Spans.covering(episodes.time[rows], episodes.end[rows] + slack) for rows in (hit, ~hit)]
    return {
        "first": _along(lane, np.concatenate([spans.first for spans in both])),
        "last": _along(lane, np.concatenate([spans.last for spans in both]) - slack),
        "strip": np.repeat([0, 1], list(map(len, both))),
    }


def timeline_chart(lane: LaneView) -> Chart:
    """Whatever the window, each of its columns shows the highest score and every sort of alarm in it."""
    scores, alarms = lane.trace.scores, lane.trace.alarms
    heights, threshold = as_float32(scores.score), float(as_float32(lane.facts["threshold"]))
    first = lane.episodes.time.min(initial=lane.trace.first_time)
    start, end = _along(lane, np.array([first, lane.trace.last_time])).tolist()
    room = max((end - start) / 200, 1)
    axis: Spec = {
        "grid": False,
        "tickCount": {"expr": "width / 110"},
        "labelOverlap": "greedy",
        "labelFlush": False,
    }
    x = {
        "field": "at",
        "type": "temporal" if lane.timed else "quantitative",
        "title": "Time (UTC)" if lane.timed else "Row",
        "scale": {"type": "utc" if lane.timed else "linear", "domain": {"expr": "[from, to]"}, "nice": False},
        "axis": axis | ({"format": _UTC_LABELS} if lane.timed else {"format": ",d"}),
    }
    y = _score_axis(heights, threshold)
    when = "utcFormat(datum.at, '%Y-%m-%d %H:%M:%S')" if lane.timed else "'row ' + format(datum.at, ',d')"
    column = {"calculate": f"floor((datum.x - from) / (to - from) * {_COLUMNS})", "as": "column"}
    middle = {"op": "mean", "field": "x", "as": "at"}
    strips = list(_STRIPS)[: 4 if lane.timed else 2]

    def strip(number: str, offset: int = 0) -> Spec:
        return {"expr": f"({number} - {len(strips)}) * {_STRIP_HEIGHT} + {offset - 2}"}

    on_strip = {"y": strip("datum.strip", -5), "y2": strip("datum.strip", 5)}
    on_strip |= {"color": {"expr": f"{list(_STRIPS.values())}[datum.strip]"}}
    in_window = [
        {"filter": "datum.last >= from && datum.first <= to"},
        {"calculate": "max(datum.first, from)", "as": "at"},
        {"calculate": f"min(max(datum.last, datum.at + (to - from) / {_COLUMNS // 2}), to)", "as": "x2"},
    ]
    keys = ["benign event", "attack event"]
    at_threshold = {"data": {"values": [{"score": threshold}]}, "encoding": {"y": y}}
    layers: list[Spec] = [
        {
            "data": {"values": [{}]},
            "transform": [
                {"calculate": "chosen[0]", "as": "first"},
                {"calculate": "chosen[1]", "as": "last"},
                {"filter": "chosen.length"},
                *in_window,
            ],
            "mark": {"type": "rect", "color": _ORANGE, "opacity": 0.14},
            "encoding": {"x": x, "x2": {"field": "x2"}},
        },
        {
            "data": {"name": "scores"},
            "transform": [
                column,
                {
                    "aggregate": [middle, {"op": "max", "field": "score", "as": "score"}],
                    "groupby": ["column", "attack"],
                },
                {"calculate": f"{keys}[+datum.attack]", "as": "group"},
                {
                    "calculate": f"{when} + '\\n' + datum.group + ', score ' + format(datum.score, '.5~g')",
                    "as": "tip",
                },
            ],
            "params": [
                {
                    "name": "brush",
                    "select": {"type": "interval", "encodings": ["x"], "zoom": False, "translate": False},
                }
            ],
            "mark": {"type": "circle", "size": 14, "opacity": 0.85},
            "encoding": {"x": x, "y": y, "color": charts.coloured(keys, (_GREY, _ORANGE))} | TIP,
        },
        at_threshold | {"mark": {"type": "rule", "color": INK, "strokeDash": [5, 3]}},
        at_threshold
        | {
            "mark": {
                "type": "text",
                "text": "threshold",
                "x": "width",
                "dx": 4,
                "align": "left",
                "color": INK,
            }
        },
        {
            "data": {"name": "spans"},
            "transform": in_window,
            "mark": {"type": "rect"} | on_strip,
            "encoding": {"x": x, "x2": {"field": "x2"}},
        },
        {
            "data": {"values": [{"strip": number, "name": name} for number, name in enumerate(strips)]},
            "mark": {"type": "text", "x": -6, "y": strip("datum.strip"), "align": "right", "color": SOFT},
            "encoding": {"text": {"field": "name"}},
        },
    ]
    datasets = {
        "scores": {"x": _along(lane, scores.time), "score": heights, "attack": scores.special},
        "spans": _spans(lane),
    }
    if lane.timed:
        datasets["alarms"] = {"x": _along(lane, alarms.time), "false": alarms.special}
        transform = [
            column,
            {"aggregate": [middle], "groupby": ["column", "false"]},
            {"calculate": "2 + datum['false']", "as": "strip"},
            {"calculate": when, "as": "tip"},
        ]
        mark = {"type": "rule", "strokeWidth": 1.5} | on_strip
        layers.append(
            {"data": {"name": "alarms"}, "transform": transform, "mark": mark, "encoding": {"x": x} | TIP}
        )
    chart = charts.layered(layers, [], 230, keys, renderer="canvas", datasets=datasets)
    chart.spec["config"] = chart.spec["config"] | {
        "legend": chart.spec["config"]["legend"] | {"orient": "bottom", "offset": 4}
    }
    window = {"from": start - room, "to": end + room, "chosen": []}
    chart.spec["params"] = [{"name": name, "value": value} for name, value in window.items()]
    return chart


def _signals_chart(timed: bool) -> Chart:
    x = charts.quantity("x", "Seconds since onset" if timed else "Rows since onset")
    x["scale"] = {"domain": {"expr": "[from, to]"}, "nice": False}
    y = charts.quantity("y", None)
    y["scale"]["padding"] = 6
    y["axis"] = {"tickCount": 3, "labelExpr": PLAIN_NUMBER}
    keys = ["other event", "this attack"]
    once = [{"aggregate": [{"op": "count", "as": "count"}]}]
    layers = [
        {
            "transform": [*once, {"calculate": "0", "as": "x"}, {"calculate": "end", "as": "x2"}],
            "mark": {"type": "rect", "color": _ORANGE, "opacity": 0.14},
            "encoding": {"x": x, "x2": {"field": "x2"}},
        },
        {
            "transform": [*once, {"filter": "isValid(flag)"}, {"calculate": "flag", "as": "x"}],
            "mark": {"type": "rule", "color": BLUE, "strokeWidth": 1.5},
            "encoding": {"x": x},
        },
        {
            "mark": {"type": "circle", "size": 26, "opacity": 1},
            "encoding": {"x": x, "y": y, "color": charts.coloured(keys, (_GREY, _ORANGE))} | TIP,
        },
    ]
    header = {
        "labelOrient": "top",
        "labelAnchor": "start",
        "labelFontSize": 12,
        "labelPadding": 3,
        "title": None,
    }
    chart = charts.layered([], [], 0, keys)
    chart.spec = {
        "data": {"name": "points"},
        "facet": {"row": {"field": "signal", "sort": {"field": "order"}, "header": header}},
        "spec": {"height": 70, "layer": layers},
        "spacing": 10,
        "resolve": {"scale": {"y": "independent"}},
        "config": chart.spec["config"],
    }
    return chart


def _listed(lane: LaneView, files: list[str]) -> dict[str, Any]:
    """The episodes to choose from, as columns. Texts are indices into `texts`, which holds each once."""
    episodes, resolution = lane.episodes[:MAX_LISTED], lane.facts["resolution_s"]
    texts: dict[str, int] = {}
    rows, names = [], [Path(file).name for file in files]
    columns = (
        episodes.episode,
        episodes.attack,
        episodes.latency,
        episodes.masked,
        episodes.alarm_latency,
        episodes.injected,
    )
    for number, attack, latency, masked, alarm_latency, injected in zip(
        *(c.tolist() for c in columns), strict=True
    ):
        score, reason, file, record = lane.trace.firsts.get(number, (None, None, 0, 0))
        outcome, alarm = "missed", ""
        if score is not None:
            outcome = f"detected in {format_seconds(latency, resolution)}" if lane.timed else "detected"
            reason = reason or "The detector gave no reason."
            reason = reason if len(reason) <= _LONGEST_REASON else reason[:_LONGEST_REASON] + "…"
        if masked:
            own = (
                "it raised none of its own"
                if np.isinf(alarm_latency)
                else f"its own opened after {format_seconds(alarm_latency, resolution)}"
            )
            alarm = f"First flagged during an earlier alarm's hold-off; {own}."
        facts = lane.facts["attacks"][attack]
        about = ", ".join(
            filter(
                None,
                [
                    facts["category"] != attack and facts["category"],
                    facts["description"],
                    injected and "injected",
                ],
            )
        )
        words = (attack, about, outcome, reason or "", alarm, names[file])
        rows.append(
            [*(texts.setdefault(word, len(texts)) for word in words), record, score and float(f"{score:.6g}")]
        )
    unit = 1000 if lane.timed else 1
    return {
        "texts": list(texts),
        "rows": rows,
        "number": episodes.episode,
        "onset": _along(lane, episodes.time).tolist(),
        "length": ((episodes.end - episodes.time) / SECOND).astype(np.float32),
        "margin": (margins(episodes.time, episodes.end) / SECOND).astype(np.float32),
        "latency": episodes.latency.astype(np.float32),
        "events": episodes.events,
        "flagged": episodes.flagged,
        "second": unit,
    }


def add_timeline(page: Page, lane: LaneView, path: Path, files: list[str], suffix: str) -> None:
    period = " to ".join(
        format_time(t)[:16].replace("T", " ") for t in (lane.trace.first_time, lane.trace.last_time)
    )
    caption = "Drag to zoom, and click to choose an episode. Each column of dots shows its highest benign and attack score."
    if lane.trace.thinned:
        caption += (
            " This run is long, so only each short stretch's peaks are kept; scores.parquet has every score."
        )
    if lane.timed and lane.trace.alarms_thinned:
        caption += " Alarms too close to tell apart share a mark."
    name = page.chart(
        timeline_chart(lane), f"Scores, {period}" if lane.timed else "Scores", caption, f"timeline{suffix}"
    )
    data: dict[str, Any] = {"timeline": name, "timed": lane.timed, "episodes": _listed(lane, files)}
    if len(lane.episodes):
        caption = (
            "The shaded span is the episode, and the blue line its first flag. Dense traffic is sampled."
        )
        if len(lane.episodes) > MAX_LISTED:
            caption += f" The first {MAX_LISTED:,} episodes are listed; episodes.csv has all."
        series, points = read_signals(path, lane.kind)
        if series:
            points["time"] = _along(lane, points["time"])
        panel = page.chart(_signals_chart(lane.timed), "One episode", caption, f"episode{suffix}")
        data |= {"panel": panel, "series": series, "points": points}
    page.script("timeline.js", data)
