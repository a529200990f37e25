"""The commands, a folder for each family: options in, engine called, result out.

A module whose name begins with _ serves its family and declares no command; nor do those in shared/.
"""

from pathlib import Path

from regdsl.runtime.registry import REGISTRY

# Modules load in this order until a verb is found, so the ones that most scripts need come first.
# Where a verb has several forms, the first one loaded is the plain one.
_FIRST = [
    "data.importing",
    "regression.regress",
    "programming.calc",
    "data.create",
    "data.sampling",
    "data.names",
    "description.describe",
    "programming.matrix",
    "programming.procedures",
    "programming.do_loops",
    "programming.strings",
    "running.control",
]
_ALL = sorted(f"{path.parent.name}.{path.stem}" for path in Path(__file__).parent.glob("*/[a-z]*.py"))

REGISTRY.add_modules(f"{__name__}.{name}" for name in dict.fromkeys(_FIRST + _ALL) if not name.startswith("shared."))
