"""Sets the emulated rig's Cortex-M figures beside TFLite Micro's: cortex_m.py ROWS.json BASELINES.json."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

# The most that each geometric mean may be, with a finished plan.
TARGETS = {"instructions": 1.0, "arena_bytes": 0.8, "code_bytes": 1.0}


def main() -> int:
    rows = json.loads(Path(sys.argv[1]).read_text())
    peer = json.loads(Path(sys.argv[2]).read_text())["cortex-m4"]
    passed = True
    for target in ("cortex-m4", "cortex-m7"):
        own = {row["model"]: row for row in rows if row["target"] == target}
        ratios = {key: [own[model][key] / peer[model][key] for model in peer] for key in TARGETS}
        print(f"\n{target}")
        for index, model in enumerate(peer):
            cells = [f"{own[model][key]:,} | {ratios[key][index]:.2f}" for key in TARGETS]
            print(f"| `{model}` | {' | '.join(cells)} | {own[model]['stack_bytes']:,} |")
        means = {key: geometric_mean(ratios[key]) for key in TARGETS}
        print("| **Geometric mean** | | " + " | | ".join(f"**{mean:.2f}**" for mean in means.values()) + " | |")
        if target == "cortex-m4":
            passed = all(means[key] <= TARGETS[key] for key in TARGETS) and max(ratios["arena_bytes"]) <= 1
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
