"""Character classes and file checks in `core/text.py`."""

import pytest

from afrilm.core.errors import UserError
from afrilm.core.text import SENTENCE_END, UNSPACED_LETTER, WORD_SEPARATOR, list_characters, read_text


@pytest.mark.parametrize(
    ("character_class", "members", "non_members"),
    [
        (SENTENCE_END, ".!?።፧؟۔।॥။។།。߹꘎", ",;:፣፡་،a"),
        (WORD_SEPARATOR, " \t\u00a0\u200b፡་", ".,-'|።།។\u200c\u200d\u00ada"),
        (UNSPACED_LETTER, "กັលာ文の", "aሀཀ한ب។😀Ａ"),
    ],
)
def test_character_classes_cover_scripts_beyond_latin(character_class, members, non_members):
    characters = set(list_characters(character_class))
    assert set(members) <= characters
    assert characters.isdisjoint(non_members)


def test_git_lfs_pointer_is_rejected(tmp_path):
    path = tmp_path / "hau.txt.gz"
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 512\n")
    with pytest.raises(UserError, match=r"hau\.txt\.gz: a Git LFS pointer.*git lfs pull"):
        read_text(path)
