"""Public data sets that do not ship with labctl. Each is fetched once, and checked."""

from pathlib import Path
from typing import NamedTuple

from instruments.core.errors import Refused
from labctl.learning.data.cifar import ARCHIVE


class Download(NamedTuple):
    source: str
    checksums: dict[str, str]  # as its authors publish them


DOWNLOADS = {
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/", {ARCHIVE: "md5:c32a1d4ab5d03f1284b67883e8d87530"}
    ),
}


def fetched(name: str) -> Path:
    """The data set's one file, or the folder of its several."""
    import pooch  # type: ignore[import-untyped]

    source, checksums = DOWNLOADS[name]
    cache = pooch.create(pooch.os_cache("labctl"), source, registry=checksums, env="LABCTL_CACHE")
    try:
        for file in checksums:
            path = Path(cache.fetch(file))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if isinstance(error, ValueError) else "the download failed"
        raise Refused(
            f"{source}{file} could not be fetched into {cache.abspath}: {cause}. Copy "
            f"{', '.join(checksums)} there, or give the path of your own copy in place of {name}."
        ) from None
    return path if len(checksums) == 1 else path.parent
