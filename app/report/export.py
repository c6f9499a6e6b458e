"""Charts as SVG and PNG files, drawn without a browser or a network."""

from collections.abc import Sequence
from pathlib import Path

import vl_convert

from firstalarm.report.charts import Chart

# Spans a page of a paper with labels of about 8 points.
WIDTH = 720
PIXELS_PER_INCH = 300


def write_figure(chart: Chart, stem: Path, formats: Sequence[str]) -> list[Path]:
    width = max(chart.narrowest, min(WIDTH, chart.widest))
    config = chart.spec["config"]
    legend = config["legend"] | {"columns": max(1, (width - 60) // chart.key_width)}
    spec = chart.spec | {"width": width, "config": config | {"legend": legend}}
    spec["datasets"] = {
        name: [
            dict(zip(columns, row, strict=True))
            for row in zip(*(c.tolist() for c in columns.values()), strict=True)
        ]
        for name, columns in chart.datasets.items()
    }
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    paths = [stem.with_suffix(f".{format}") for format in formats]
    for path in paths:
        path.write_bytes(
            svg.encode() if path.suffix == ".svg" else vl_convert.svg_to_png(svg, ppi=PIXELS_PER_INCH)
        )
    return paths
