import pytest

from platevision import InputError
from platevision.files.atomic import atomic_path, write_file


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_file(tmp_path / "out.csv", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "out.csv") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_a_folder_is_replaced_whole(tmp_path):
    for name in ("old.onnx", "new.onnx"):
        with atomic_path(tmp_path / "bundle") as draft:
            write_file(draft / name, name)
    assert [path.name for path in tmp_path.rglob("*")] == ["bundle", "new.onnx"]


def test_a_file_never_replaces_a_folder(tmp_path):
    write_file(tmp_path / "results" / "keep.txt", "mine")
    with pytest.raises(InputError, match="folder of that name is in the way"):
        write_file(tmp_path / "results", "table")
    assert (tmp_path / "results" / "keep.txt").read_text() == "mine"
