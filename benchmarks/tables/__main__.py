"""Rewrite each block between `<!-- name -->` and `<!-- end -->` in the pages that quote results.

With `--check`, write nothing, and exit with status 1 if a page is out of date.
"""

import re
import sys
from pathlib import Path

from benchmarks.tables import faults, language, speed, stitching

_ROOT = Path(__file__).parents[2]
_PAGES = ("docs/results.md", "benchmarks/README.md", "benchmarks/results/README.md")
_BLOCK = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def main() -> int:
    modules = faults, language, speed, stitching
    blocks = {name: text for module in modules for name, text in module.render_blocks().items()}

    def render_block(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{blocks[match[1]]}\n\n<!-- end -->"

    for page in _PAGES:
        text = (_ROOT / page).read_text()
        updated_text = _BLOCK.sub(render_block, text)
        if updated_text == text:
            continue
        if "--check" in sys.argv:
            print(f"{page} is out of date. Run `make docs`.", file=sys.stderr)
            return 1
        (_ROOT / page).write_text(updated_text)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
