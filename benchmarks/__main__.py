"""The command line. Each subcommand is the module of the same name, with a ``run(args)``."""

import argparse
import importlib
import os
import sys

COMMANDS = {
    "real": "real data beside scikit-learn and the fastest peer",
    "targets": "the main table: every call on friendly data, with its speed target (the default)",
    "sweep": "fresh random cases over every public call, worst ratios first",
    "accuracy": "error of the variances on hard data, against mpmath",
    "costs": "what weights, input types and interfaces cost, each with its bound",
    "growth": "time and peak memory at 1x and 10x the size (Linux)",
    "solvers": 'solver="auto" beside each forced solver over a grid of shapes',
    "fit_costs": 'refit the constants by which solver="auto" estimates each route\'s time',
}
PUBLISHED = ("real", "targets", "sweep", "accuracy")

PEERS_ON_AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "AOCL_ENABLE_INSTRUCTIONS": "avx2",
    "AOCL_DA_ARCH": "zen3",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def numbers(text: str) -> list[int]:
    return [int(name) for name in names(text)]


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    subparsers = parser.add_subparsers(dest="command")
    commands = {name: subparsers.add_parser(name, help=text) for name, text in COMMANDS.items()}
    for command in commands.values():
        command.add_argument("-k", default="", metavar="TEXT", help="only rows whose name contains TEXT")
        command.set_defaults(write=False)
    for name in PUBLISHED:
        commands[name].add_argument("--write", action="store_true", help="put the table into its page under docs/")
        commands[name].add_argument("--peers", type=names, metavar="A,B", help="only these peers")
    for name in ("real", "targets", "sweep"):
        commands[name].add_argument("-v", "--verbose", action="store_true", help="show every contender")
    for name in ("sweep", "fit_costs"):
        commands[name].add_argument("--seed", type=int, default=0)
        commands[name].add_argument("--cases", type=int, default=300)
    commands["sweep"].add_argument("--realistic", type=float, default=0.5, help="the share of cases on realistic data")
    commands["sweep"].add_argument("--only", type=numbers, metavar="3,17", help="only these case numbers")

    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help")):
        argv = ["targets", *argv]
    args = parser.parse_args(argv)
    if args.write and (args.k or getattr(args, "only", None) or getattr(args, "peers", None) is not None):
        parser.error("--write publishes a whole table, so it does not go with -k, --only or --peers")
    return args


def main() -> int:
    args = parse(sys.argv[1:])
    # These can pin OpenBLAS to a kernel of half the speed. It reads them once, as NumPy is imported.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if os.environ.get("FASTPCA_ISA") == "avx2":
        os.environ.update(PEERS_ON_AVX2)
    return int(importlib.import_module(f"benchmarks.{args.command}").run(args))


if __name__ == "__main__":
    sys.exit(main())
