"""Where the sources on an instrument disagree, a bench file can choose what its emulator does."""

from collections.abc import Collection

from instruments.core.errors import unknown


def chosen_variants(text: str, known: Collection[str]) -> frozenset[str]:
    """The names in a key of [simulation], such as `kxci = "bare-readings, late-start"`."""
    names = text.lower().replace(",", " ").split()
    for name in names:
        if name not in known:
            raise unknown("variant", name, known)
    return frozenset(names)
