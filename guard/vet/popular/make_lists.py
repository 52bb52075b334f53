#!/usr/bin/env python3
"""Rewrites pypi.txt and npm.txt, the popular names that `boxfleet vet` finds typos of.

A library counts as popular if Debian packages it. Debian's own package names differ from
upstream's (python3-yaml is PyYAML), so the names come from the paths in Debian's Contents lists,
which apt fetches into a temporary folder. Run it on Debian; it changes nothing on the system.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

PATTERNS = {
    "pypi": re.compile(r"usr/lib/python3/dist-packages/([\w.]+)(?:-[^/ ]*)?\.(?:dist|egg)-info"),
    "npm": re.compile(
        r"usr/(?:share|lib|lib/[\w-]+)/nodejs/((?:@[\w.-]+/)?[a-zA-Z0-9][\w.-]*)/package\.json"
    ),
}

# Widely used libraries that Debian 12 does not package.
UNPACKAGED = {
    "pypi": """accelerate anthropic datasets diffusers duckdb gradio hatch huggingface-hub jax
        jaxlib keras langchain langchain-core lightgbm litellm mcp ollama onnxruntime openai
        opencv-python playwright polars psycopg2-binary pyarrow pydantic-core pydantic-settings
        pyspark ruff safetensors spacy streamlit tensorflow tiktoken tokenizers transformers uv
        xgboost""",
    "npm": """@angular/core @anthropic-ai/sdk @nestjs/core @prisma/client bcrypt bcryptjs cross-env
        cypress dotenv electron fastify koa mongodb mongoose mysql2 next nodemon nuxt openai pino
        playwright pnpm preact prettier prisma puppeteer rxjs sass sharp socket.io svelte
        tailwindcss ts-node tsx vite vitest vue zod zustand""",
}


def contents_lines(folder: Path) -> Iterator[str]:
    target = "Acquire::IndexTargets::deb::Contents-deb"
    options = [
        f"Dir::State::lists={folder}",
        f"Dir::Cache={folder}",
        f"{target}::MetaKey=$(COMPONENT)/Contents-$(ARCHITECTURE)",
        f"{target}::ShortDescription=Contents",
        f"{target}::Description=Contents",
        f"{target}::KeepCompressed=true",
    ]
    (folder / "partial").mkdir()
    subprocess.run(["apt-get", "-qq", *(f"-o{item}" for item in options), "update"], check=True)
    for path in sorted(folder.glob("*Contents-*")):
        reader = ["/usr/lib/apt/apt-helper", "cat-file", str(path)]
        with subprocess.Popen(reader, stdout=subprocess.PIPE, encoding="latin-1") as process:
            yield from process.stdout or []


def normalise(ecosystem: str, name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower() if ecosystem == "pypi" else name


def main() -> None:
    names = {ecosystem: set(text.split()) for ecosystem, text in UNPACKAGED.items()}
    packaged = 0
    with tempfile.TemporaryDirectory() as folder:
        for line in contents_lines(Path(folder)):
            for ecosystem, pattern in PATTERNS.items():
                if found := pattern.match(line):
                    names[ecosystem].add(normalise(ecosystem, found[1]))
                    packaged += 1
    if packaged == 0:
        raise SystemExit("apt fetched no Contents lists; does the mirror carry them?")
    for ecosystem, listed in names.items():
        text = "".join(f"{name}\n" for name in sorted(listed))
        Path(__file__).with_name(f"{ecosystem}.txt").write_text(text)
        print(f"{ecosystem}: {len(listed)} names")


if __name__ == "__main__":
    main()
