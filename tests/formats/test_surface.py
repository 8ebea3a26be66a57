"""Programs are written against these names, so a release may add to them and may change none."""

import pytest

from tests.formats.surface import recorded, surface


@pytest.fixture(scope="module")
def now():
    return surface()


def has_become_optional(line, now):
    """A call may stop needing an argument, so long as it still takes it in the same place."""
    call, _, needed = line.partition(" needs ")
    if not needed:
        return line.startswith("call ") and any(each.startswith(f"{line} = ") for each in now)
    still_needed = [each.partition(" needs ")[2] for each in now if each.startswith(f"{call} needs ")]
    return line.startswith("call ") and any(
        set(each.split(", ")) <= set(needed.split(", ")) for each in still_needed
    )


def test_nothing_public_is_removed_or_changed(now):
    gone = sorted(line for line in recorded() - now if not has_become_optional(line, now))
    assert not gone, "\n".join(["These would break programs; keep them beside what is new:", *gone])


def test_whatever_is_added_is_recorded(now):
    new = sorted(now - recorded())
    advice = (
        "If these are to be public for good, run `python -m tests.formats.surface` and commit the listing:"
    )
    assert not new, "\n".join([advice, *new])


def test_every_command_can_print_json(now):
    commands = [
        line.partition(" needs ")[0] for line in now if line.startswith("command") and " needs " in line
    ]
    assert commands
    assert [each for each in commands if f"{each} --json" not in now] == []
