"""Each stored format of `manifest.json` opens."""

from stored_samples import STORED

from afrilm.core.manifest import Manifest


def test_only_format_1_has_literal_exclusion():
    first, second = (Manifest.read(STORED / name / "manifest.json") for name in ("1/out/data", "manifest-2"))
    assert (first.literal_exclusion, second.literal_exclusion) == (True, False)
    assert first.languages["yor"].kept == second.languages["yor"].kept > 0
