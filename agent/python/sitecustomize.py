"""Python runs this as it starts, because `steptrace run` puts its folder first on PYTHONPATH."""

import os
import sys


def _hook() -> None:
    try:
        import steptrace

        steptrace.hook_torch()
    except Exception as error:
        sys.stderr.write(f"steptrace: warning: this Python process is not traced: {error!r}\n")


def _run_the_one_that_this_hides() -> None:
    import importlib.machinery
    import importlib.util

    here = os.path.dirname(os.path.abspath(__file__))
    elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__, elsewhere)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_hook()
_run_the_one_that_this_hides()
