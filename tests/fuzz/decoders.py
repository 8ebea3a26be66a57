"""Coverage-guided fuzzing of one target: python -m tests.fuzz.decoders TARGET SECONDS FOLDER

The folder keeps the corpus, and any input that raised. Give such a file in place of SECONDS to run it again.
"""

import sys
from hashlib import sha256
from pathlib import Path
from random import Random

import atheris

DECODERS = [
    "refundnet_protocol",
    "refundnet.packs",
    "refundnet.client.sealing",
    "refundnet.client.verified",
    "refundnet.server.evidence",
    "refundnet.server.storage",
]

with atheris.instrument_imports(include=DECODERS):
    from tests.fuzz.mutation import mutate
    from tests.fuzz.targets import TARGETS

MOST_BYTES = 128 * 1024


def mutator(data, most, seed):
    random = Random(seed)
    return (mutate(data, random) if random.random() < 0.8 else atheris.Mutate(data, most))[:most]


def main(name, seconds, folder=".fuzz"):
    seeds, run = TARGETS[name]()
    if not seconds.isdigit():
        return run(Path(seconds).read_bytes())
    corpus = Path(folder) / name
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (corpus / sha256(seed).hexdigest()).write_bytes(seed)
    limits = [f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}", "-timeout=60", "-rss_limit_mb=2048"]
    report = [f"-artifact_prefix={corpus}-", "-print_final_stats=1", "-verbosity=0"]
    atheris.Setup([name, str(corpus), *limits, *report], run, custom_mutator=mutator)
    return atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
