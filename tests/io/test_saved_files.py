"""Saving treats the file system as users expect, and loading refuses any file that is not sound."""

import io
import os
import stat
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastpca import PCA, Moments
from routes import B, C

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links or pipes")

MODEL = PCA(1, standardize=True).fit(C + [10, 0])


@pytest.fixture
def path(tmp_path):
    MODEL.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def members(path):
    with np.load(path) as file:
        return dict(file)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", ["model", "model.pca", "m" * 250])
def test_exactly_the_path_is_written(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    MODEL.save(name)
    assert os.listdir() == [name]
    assert PCA.load(name).n_samples_ == 40


@posix
def test_permissions_follow_the_umask_or_the_old_file(tmp_path):
    path, umask = tmp_path / "model", os.umask(0o027)
    try:
        MODEL.save(path)
        assert mode(path) == 0o640
        path.chmod(0o604)
        MODEL.save(path)
        assert mode(path) == 0o604
    finally:
        os.umask(umask)


@pytest.mark.skipif(os.name == "posix" and os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_kept(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        PCA().fit(B).save(path)
    assert PCA.load(path).n_samples_ == 40


@posix
def test_a_link_is_written_through(tmp_path):
    link, target = tmp_path / "latest", tmp_path / "models" / "first"
    target.parent.mkdir()
    link.symlink_to("models/first")
    for rows in (B, C):
        PCA().fit(rows).save(link)
        assert link.is_symlink()
        assert PCA.load(target).n_samples_ == len(rows)


@posix
def test_paths_that_cannot_be_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileNotFoundError, match="missing/model'"):
        MODEL.save(tmp_path / "missing" / "model")
    with pytest.raises(FileNotFoundError):
        PCA.load(tmp_path / "missing")
    for folder in (tmp_path, f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError):
            MODEL.save(folder)
    with pytest.raises(ValueError, match="not a regular file"):
        MODEL.save(tmp_path / "pipe")
    with pytest.raises(TypeError, match="PathLike"):
        MODEL.save(io.BytesIO())
    assert os.listdir(tmp_path) == ["pipe"]


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(path, monkeypatch, failure):
    def fail(_):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        PCA().fit(B).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_truncated_files(path):
    content = path.read_bytes()
    for size in [*range(0, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="cannot load .*model.npz.*truncated"):
            PCA.load(path)


def test_a_changed_byte_is_refused_or_harmless(path, rng):
    content, refused = path.read_bytes(), 0
    expected = PCA.load(path).partial_fit(B).transform(B)
    for place in rng.choice(len(content), 400, replace=False):
        damaged = bytearray(content)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            model = PCA.load(path)
        except ValueError as error:
            assert str(error).startswith("cannot load")
            refused += 1
        else:
            assert_array_equal(model.transform(B), MODEL.transform(B))
            assert_array_equal(model.partial_fit(B).transform(B), expected)
    assert refused > 200


def test_foreign_files(path):
    with pytest.raises(ValueError, match=r"holds a fastpca\.PCA; use fastpca\.PCA\.load"):
        Moments.load(path)
    Moments().update(B).save(path)
    with pytest.raises(ValueError, match=r"use fastpca\.Moments\.load"):
        PCA.load(path)
    np.savez_compressed(path, components=B)
    with pytest.raises(ValueError, match="not a file that fastpca saved"):
        PCA.load(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="not an .npz archive"):
        PCA.load(path)


def test_every_array_is_required_and_has_one_shape(path):
    arrays = members(path)
    del arrays["moments/resolved"]  # it is optional
    for name, array in arrays.items():
        without = {other: arrays[other] for other in arrays if other != name}
        for changed in (without, arrays | {name: array[None]}, arrays | {name: np.zeros(array.shape, complex)}):
            np.savez(path, **changed)
            with pytest.raises(ValueError, match="cannot load"):
                PCA.load(path)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("version", 3, "version, 3, is newer than 2; upgrade"),
        ("version", 0, "no format version 0"),
        ("extra", 1.0, "unexpected arrays"),
        ("parameters", "{", "'parameters' is not valid"),
        ("parameters", "[" * 100_000, "'parameters' is not valid"),
        ("fit/parameters", '{"colour": 1}', "'fit/parameters' is not valid"),
        ("fit/names", '["a"]', "must list 2 names"),
        ("fit/names", '["a", {"code": 1}]', "'fit/names' is not valid"),
        ("fit/names", '["a", "b"]', "different columns"),
        ("fit/mean", np.zeros(3), "'fit/mean' has shape"),
        ("fit/mean", [np.nan, 0], "NaN or infinity"),
        ("fit/mean", np.array([{}, {}]), "'fit/mean' is damaged"),  # pickled
        ("fit/components", [[3.0, 4]], "length 1"),
        ("fit/components", np.zeros((0, 2)), "'fit/components' has shape"),
        ("fit/variances", [-1.0], "negative"),
        ("fit/variances", [9.0], "more than their total"),
        ("fit/exponent", 2**40, "exponent"),
        ("fit/scale", [0.0, 1], "scale"),
        ("fit/divisor", 0.0, "divisor"),
        ("moments/scatter", [-100.0, 0, 1], "sum of squares is negative"),
        ("moments/gain", [3.0, 1], "power of two"),
        ("moments/weight", -1.0, "weight"),
        ("moments/halflife", -1.0, "halflife"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_inconsistent_files(path, name, value, message):
    np.savez(path, **members(path) | {name: value})
    with pytest.raises(ValueError, match=message):
        PCA.load(path)


def test_a_file_from_a_big_endian_machine(path):
    np.savez(path, **{name: array.astype(array.dtype.newbyteorder()) for name, array in members(path).items()})
    assert_array_equal(PCA.load(path).transform(B), MODEL.transform(B))


def _with_a_lying_header(path, arrays):
    del arrays["fit/mean"]
    np.savez(path, **arrays)
    with zipfile.ZipFile(path, "a") as archive, archive.open("fit/mean.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**8,)})


def _with_a_lying_directory(path, arrays):
    with zipfile.ZipFile(path, "a") as archive:
        archive.getinfo("fit/mean.npy").file_size = archive.getinfo("fit/mean.npy").compress_size = 10**9
        archive.comment = b"so that the directory is written again"


def _compressed(path, arrays):
    np.savez_compressed(path, **arrays | {"fit/mean": np.zeros(10**6)})


def _with_many_columns(path, arrays):
    np.savez(path, **arrays | {"moments/mean": np.zeros(10_000)})


@pytest.mark.parametrize("spoil", [_with_a_lying_header, _with_a_lying_directory, _compressed, _with_many_columns])
def test_a_small_file_cannot_take_much_memory(path, spoil):
    spoil(path, members(path))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="cannot load"):
            PCA.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
