"""Real data, beside scikit-learn as it comes and beside the fastest peer."""

import math
import statistics
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import fastpca

from . import cases, datasets, hardware, peers, report
from .contest import Case, compete
from .data import Table

SIMULATED = "simulated "
Built = tuple[str, Case]  # with the input's description


def fit(load: Callable[[], Any], k: int | None) -> Built:
    table = Table.of(load())
    return str(table), cases.fit(table, k or min(table.n, table.d))


def share(load: Callable[[], Any], wanted: float) -> Built:
    """The peers are told how many components reach the share."""
    table = Table.of(load())
    return str(table), cases.fit(table, fastpca.PCA(wanted).fit(table.make()).n_components_, share=wanted)


def in_parts(build: Callable[[int, Table, int], Case], load: Callable[[], Any], rows: int, k: int) -> Built:
    table = Table.of(load())
    parts, part = table.n // rows, replace(table, n=rows)
    return f"{parts} x {part}", build(parts, part, k)


def normals(n: int) -> Built:
    table = Table.of(datasets.terrain(n))
    return str(table), cases.neighborhoods(table, n_neighbors=30)


ROWS: dict[str, Callable[[], Built]] = {
    "GPT-2 token embeddings, k = 128": partial(fit, datasets.gpt2_tokens, 128),
    "GPT-2 token embeddings, all": partial(fit, datasets.gpt2_tokens, None),
    "GPT-2 token embeddings in batches, k = 128": partial(in_parts, cases.stream, datasets.gpt2_tokens, 2048, 128),
    "MiniLM word embeddings, k = 64": partial(fit, datasets.minilm_words, 64),
    "GPT-2 activations, k = 64": partial(fit, datasets.gpt2_activations, 64),
    "GPT-2 activations, all": partial(fit, datasets.gpt2_activations, None),
    "GPT-2 activations by text, k = 3": partial(in_parts, cases.batch_pca, datasets.gpt2_activations, 128, 3),
    "8 x 8 image patches, k = 20": partial(fit, partial(datasets.patches, 8, 1), 20),
    "16 x 16 image patches, k = 50": partial(fit, partial(datasets.patches, 16, 2), 50),
    "16 x 16 image patches as floats, k = 50": partial(fit, partial(datasets.float_patches, 16, 2), 50),
    "64 x 64 image crops, k = 150": partial(fit, datasets.crops, 150),
    "hyperspectral image, k = 30": partial(fit, partial(datasets.hyperspectral, "uint16"), 30),
    "hyperspectral image as floats, k = 30": partial(fit, partial(datasets.hyperspectral, "float32"), 30),
    "handwritten digits, k = 20": partial(fit, datasets.digits, 20),
    "breast tumours, all": partial(fit, datasets.tumours, None),
    SIMULATED + "genotypes, k = 10": partial(fit, datasets.genotypes, 10),
    SIMULATED + "cells, k = 50": partial(fit, datasets.cells, 50),
    SIMULATED + "cells, 2000 genes, k = 50": partial(fit, partial(datasets.cells, 2000), 50),
    SIMULATED + "cells, 15% of the variance": partial(share, datasets.cells, 0.15),
    SIMULATED + "survey, k = 10": partial(fit, datasets.survey, 10),
    SIMULATED + "lidar normals, 30 neighbours": partial(normals, 80_000),
}

COLUMNS = {
    "data": 42,
    "size": 29,
    "fastpca": 8,
    "scikit-learn": 12,
    "its ratio": 9,
    "fastest peer": 23,
    "its time": 8,
    "ratio": 6,
    "our error": 9,
    "its error": 0,
}


def mean(ratios: list[float]) -> str:
    known = [ratio for ratio in ratios if math.isfinite(ratio)]
    return report.ratio(statistics.geometric_mean(known) if known else math.nan)


def summary(bars: dict[str, tuple[float, float]]) -> str:
    usual, fastest = (list(ratios) for ratios in zip(*bars.values(), strict=True))
    return f"{mean(usual)} scikit-learn's speed and {mean(fastest)} the fastest peer's"


def run(args: Namespace) -> int:
    rivals = peers.load(args.peers)
    print(hardware.record(), end="\n\n")
    sheet, bars, failed = report.Sheet(COLUMNS), {}, False
    for name, build in ROWS.items():
        if not report.matches(args.k, name):
            continue
        try:
            size, case = build()
            outcome = compete(case, rivals, rematches=1, always=peers.USUAL, verbose=args.verbose)
        except report.FAILURES as problem:  # one broken call should not cost the other rows
            sheet.add(name, "failed", report.failure(problem))
            failed = True
            continue
        ours, usual, peer = outcome.ours, outcome.usual, outcome.fastest
        bars[name] = (usual.seconds / ours.seconds, outcome.ratio)
        sheet.add(
            *(name, size, report.duration(ours.seconds), report.duration(usual.seconds), report.ratio(bars[name][0])),
            *(peer.name, report.duration(peer.seconds), report.ratio(outcome.ratio)),
            *(report.error(ours.error), report.error(peer.error)),
        )
    if not bars:
        return failed

    text = f"Geometric mean of {len(bars)} rows: {summary(bars)}."
    if measured := {name: ratios for name, ratios in bars.items() if not name.startswith(SIMULATED)}:
        text += f" Of the {len(measured)} that are not simulated: {summary(measured)}."
    print(f"\n{text}")
    if args.write and not failed:
        from . import chart

        report.publish("benchmarks.md", "real", text, sheet.markdown(), hardware.caption("real"))
        chart.draw(bars, f"Geometric mean: {summary(bars)}", hardware.summary(), report.DOCS / "ratios.png")
    return failed
