"""How the benchmarks print."""

ROUNDS = 5
MIB = 1 << 20


def report(measure: str, result: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else f"{'met' if met else 'MISSED'}: {target}"
    print(f"{measure:<50} {result:<48} {verdict}".rstrip(), flush=True)
