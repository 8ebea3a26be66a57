import json

import pytest

from refundnet.cli import main


@pytest.fixture
def command(capsys):
    """Runs `refundnet testnet ...`, which must succeed, and gives its JSON."""

    def run(directory, *words):
        status = main(["testnet", *map(str, words), "--dir", str(directory), "--json"])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def refusal(capsys):
    """Runs `refundnet testnet ...`, which must fail with one line, and gives that line."""

    def run(directory, *words):
        status = main(["testnet", *map(str, words), "--dir", str(directory)])
        out, err = capsys.readouterr()
        assert (status, out, err.count("\n")) == (2, "", 1), err
        assert "a fault in refundnet" not in err
        return err

    return run
