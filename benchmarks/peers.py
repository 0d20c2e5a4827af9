"""igeom beside each peer, on the same inputs: `python -m benchmarks.peers [PEER ...]`.

Each peer is installed once, in its own Python 3.12 environment under ~/.cache/igeom-peers.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import duration, heading

PACKAGES = {
    "efax": [["efax==2.4.0", "scipy"]],
    "geomstats": [["geomstats==2.8.0", "numpy==2.3.5", "autograd==1.9.1"]],
    "maxentropy": [
        ["--no-deps", "maxentropy==0.3.0"],
        ["numpy", "scipy", "scikit-learn", "six", "toolz"],
    ],
    "empirical-calibration": [["empirical-calibration==0.12"]],
    "pybregman": [["pybregman==0.1.1"]],
    "scikit-learn": [["scikit-learn"]],
    "pymbar": [["pymbar==4.0.3", "jax"]],
    "nemtropy": [["nemtropy==4.0.0"]],
}
SHAPES = {
    "Gamma": ("gamma", 2),
    "Beta": ("beta", 2),
    "Dirichlet(3)": ("dirichlet", 3),
    "Dirichlet(10)": ("dirichlet", 10),
}


def job(kind, label, **rest):
    return dict(zip(("family", "size"), SHAPES[label], strict=True), kind=kind, **rest)


JOBS = [
    *(
        ("efax", f"10,000 inversions, {f}", job("invert", f))
        for f in ("Gamma", "Beta", "Dirichlet(10)")
    ),
    ("efax", "10,000 inversions, Gamma from psi", job("invert", "Gamma", own=True)),
    (
        "geomstats",
        "near pair in a batch, Gamma from psi",
        job("distance", "Gamma", count=1000, own=True),
    ),
    *(("geomstats", f"near pair in a batch, {f}", job("distance", f, count=1000)) for f in SHAPES),
    *(("geomstats", f"one near pair, {f}", job("distance", f, count=1)) for f in SHAPES),
    ("geomstats", "far pair in a batch, Gamma", job("distance", "Gamma", count=32, far=True)),
    *(
        (peer, "maximum entropy, 1e6 x 50", {"kind": "maxent"})
        for peer in ("maxentropy", "empirical-calibration")
    ),
    ("maxentropy", "the same, correlated, with dummies", {"kind": "maxent", "correlated": True}),
    ("pybregman", "Chernoff information", {"kind": "chernoff", "family": "normal"}),
    ("scikit-learn", "5 normals in 1e6 points, 10 restarts", {"kind": "mixture", "restarts": 10}),
    (
        "scikit-learn",
        "the same, overlapping",
        {"kind": "mixture", "restarts": 10, "overlapping": 1},
    ),
    ("scikit-learn", "the first, 1 restart", {"kind": "mixture", "restarts": 1}),
    ("pymbar", "normalizers and errors, 16 runs of 20,000", {"kind": "mbar"}),
    ("nemtropy", "degrees of 5,000 nodes", {"kind": "graph"}),
]


def environment(peer):
    folder = Path.home() / ".cache" / "igeom-peers" / peer
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        candidates = [
            *Path.home().glob(".pyenv/versions/3.12*/bin/python"),
            shutil.which("python3.12"),
        ]
        if not candidates[0]:
            sys.exit("The peers need Python 3.12.")
        subprocess.run([candidates[0], "-m", "venv", folder], check=True)
        for packages in PACKAGES[peer]:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
        (folder / "ready").touch()
    return python


def run(python, tool, work):
    command = [python, "-m", "benchmarks.jobs", tool, json.dumps(work)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def main(peers):
    pythons = {peer: environment(peer) for peer in peers}
    heading("igeom / peer")
    print(
        "\n| work | peer | time | faster by | compiling | peak MB | worst error | silent failures |"
    )
    print("|---" * 8 + "|")
    for peer, label, work in JOBS:
        if peer in pythons:
            both = run(sys.executable, "igeom", work), run(pythons[peer], peer, work)

            def pair(key, form=str, both=both):
                return " / ".join(form(each[key]) for each in both)

            cells = [
                label,
                peer,
                pair("time", duration),
                f"{both[1]['time'] / both[0]['time']:,.1f}",
                pair("compile", "{:.1f} s".format),
                pair("memory", lambda size: f"{size / 1e6:.0f}"),
                pair("error", "{:.0e}".format),
                pair("silent"),
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or PACKAGES)
