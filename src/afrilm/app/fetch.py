"""`afrilm fetch`: public data, from pinned commits and with checksums."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import yaml

from afrilm.core.console import Meter, say
from afrilm.core.errors import UserError, first_line
from afrilm.core.outputs import claim, hash_file, remove, writing
from afrilm.core.text import read_text

CATALOGUE = Path(__file__).with_name("catalogue.yaml")
_SECONDS_TO_ANSWER = 60


@dataclass(frozen=True)
class CatalogueEntry:
    credit: str
    licence: str
    url: str
    files: dict[str, str | None]  # Each local path, with its SHA-256 if it is pinned.
    # The host's names for folders and files, where they differ from ours.
    folders: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)

    def address(self, file: str, mirror: str | None = None) -> str:
        folder, slash, name = file.rpartition("/")
        url = f"{self.url}/{self.folders.get(folder, folder)}{slash}{self.names.get(name, name)}"
        return mirror.rstrip("/") + urlsplit(url).path if mirror else url


def read_catalogue() -> dict[str, CatalogueEntry]:
    return {name: CatalogueEntry(**entry) for name, entry in yaml.safe_load(read_text(CATALOGUE)).items()}


def _download(url: str, checksum: str | None, target: Path) -> None:
    pooch.get_logger().setLevel("ERROR")
    try:
        pooch.retrieve(
            url, checksum, target.name, target.parent, downloader=pooch.HTTPDownloader(timeout=_SECONDS_TO_ANSWER)
        )
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None):  # The disk's, not the network's.
            raise
        if not isinstance(error, OSError):
            raise UserError(
                f"{url}: not the file that was published (its checksum differs), so it was not kept"
            ) from None
        raise UserError(
            f"{url}: the download failed ({first_line(error)[:200]}); run the same command to go on"
        ) from None


def fetch(name: str, out: Path, mirror: str | None) -> Path:
    catalogue = read_catalogue()
    if name not in catalogue:
        raise UserError(f"{name}: choose one of {', '.join(catalogue)}")
    entry, folder = catalogue[name], out / name
    say(f"{name}: {entry.credit}\nLicence: {entry.licence}")
    if folder.exists():
        for file, checksum in entry.files.items():
            if not (folder / file).is_file() or (checksum and hash_file(folder / file) != checksum):
                raise UserError(f"{folder / file} is missing or changed; move {folder} away, or give another --out")
        say(f"{folder} is already here")
        return folder
    # A folder that lacks a split would be read as a smaller data set, so it appears only when it is whole.
    arriving = out / f".{name}.arriving"
    with claim(arriving, "download"), Meter("Downloading") as meter:
        for done, (file, checksum) in enumerate(entry.files.items()):
            meter.update(done / len(entry.files), file)
            _download(entry.address(file, mirror), checksum, arriving / "files" / file)
        with writing(folder) as partial:
            for file in entry.files:
                (partial / file).parent.mkdir(parents=True, exist_ok=True)
                (arriving / "files" / file).rename(partial / file)
        remove(arriving / "files")
    remove(arriving)
    say(f"The data is in {folder}")
    return folder
