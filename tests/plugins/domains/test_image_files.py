import gzip
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import dxkit
from dxkit_image.domain import Images
from tests.conftest import MODELS, ZOO, stored


def levels(source, **options):
    domain = Images(**options)
    records = domain.load(Path(source) if isinstance(source, str) else source)
    return (domain.to_tensor(list(records)) * 255).round().numpy()


def idx(array):
    return struct.pack(">HBB3I", 0, 8, 3, *array.shape) + array.tobytes()


def save_folder(images, save, suffix="png"):
    Path("in").mkdir()
    for index, image in enumerate(images):
        save(Image.fromarray(image), f"in/{index:02}.{suffix}")
    return "in"


def save_turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


def write(name, data):
    Path(name).write_bytes(data)
    return name


def npy(array):
    np.save("x.npy", array)
    return "x.npy"


def in_bits(levels, bits):
    return np.rint(levels / 255 * (2**bits - 1)).astype(np.uint16)


def zipped(names, images):
    with zipfile.ZipFile("x.zip", "w") as archive:
        for name, image in zip(names, images, strict=False):
            with archive.open(name, "w") as file:
                Image.fromarray(image).save(file, "PNG")
    return "x.zip"


WAYS = {
    "png": lambda d: save_folder(d, Image.Image.save),
    "upper case": lambda d: save_folder(d, Image.Image.save, "PNG"),
    "rgb": lambda d: save_folder(d, lambda i, p: i.convert("RGB").save(p)),
    "rgba": lambda d: save_folder(d, lambda i, p: i.convert("RGBA").save(p)),
    "grey with alpha": lambda d: save_folder(d, lambda i, p: i.convert("LA").save(p)),
    "palette": lambda d: save_folder(d, lambda i, p: i.convert("P").save(p)),
    "16 bits": lambda d: save_folder(d.astype(np.uint16) * 257, Image.Image.save),
    "8 bits in 16": lambda d: save_folder(d.astype(np.uint16), Image.Image.save),
    "10 bits in 16": lambda d: save_folder(in_bits(d, 10), Image.Image.save),
    "12 bits in 16": lambda d: save_folder(in_bits(d, 12), Image.Image.save),
    "14 bits in a tiff": lambda d: save_folder(in_bits(d, 14), Image.Image.save, "tif"),
    "three equal channels": lambda d: npy(np.stack([d] * 3, 3)),
    "turned by exif": lambda d: save_folder(d, save_turned),
    "bmp": lambda d: save_folder(d, Image.Image.save, "bmp"),
    "misnamed": lambda d: save_folder(d, lambda i, p: i.save(p, "PNG"), "jpg"),
    "idx": lambda d: write("digits-idx3-ubyte", idx(d)),
    "idx zipped": lambda d: write("digits.gz", gzip.compress(idx(d))),
    "idx unzipped by a browser": lambda d: write("digits.gz", idx(d)),
    "floats to 1": lambda d: npy(d[:, None] / 255),
    "half floats": lambda d: npy((d / 255).astype(np.float16)),
    "floats to 255": lambda d: npy(d[..., None].astype(np.float32)),
    "big-endian, by column": lambda d: npy(np.asfortranarray(d.astype(">i4"))),
    "npz with labels": lambda d: np.savez("x.npz", y=np.arange(4), x=d) or "x.npz",
    "tensor": lambda d: torch.tensor(d)[:, None] / 255,
}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_digits_give_the_same_findings_however_they_were_saved(digits, way):
    def search(source, out):
        return stored(dxkit.run(ZOO[::2], source, constraints="occlusion:size=8", out=out))

    assert search(WAYS[way](digits[:4]), "a") == search(digits[:4], "b") != []


def test_a_folder_is_read_in_order_without_its_clutter(digits):
    for index, name in enumerate(["a/2.png", "b/1.png", "c.png", ".copies/0.png", "a/._2.png"]):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(digits[index]).save(Path("in", name))
    Path("in/Thumbs.db").write_text("clutter")
    Path("in/a/loop").symlink_to("..")
    assert Images().load(Path("in")).names == ["a/2.png", "b/1.png", "c.png"]
    assert np.array_equal(levels("in")[:, 0], digits[:3])


def test_grey_files_among_colour_ones_get_three_channels():
    colour = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    read = levels(save_folder([colour, colour[..., 0]], Image.Image.save, "jpg"))
    assert np.array_equal(read[0].transpose(1, 2, 0), Image.open("in/00.jpg"))
    assert np.array_equal(read[1], [np.asarray(Image.open("in/01.jpg"))] * 3)


def test_transparency_is_shown_on_white():
    clear_and_red = np.array([[[0, 0, 0, 0], [255, 0, 0, 255]]], np.uint8)
    read = levels(save_folder([clear_and_red], Image.Image.save))
    assert read[0, :, 0].T.tolist() == [[255, 255, 255], [255, 0, 0]]


def test_mixed_sizes_are_scaled_and_cropped():
    wide = np.repeat([[0, 0, 9, 9, 0, 0]], 2, 0).astype(np.uint8)
    folder = save_folder([wide, np.full((4, 4), 7, np.uint8)], Image.Image.save)
    assert levels(folder, size=2).reshape(2, 4).tolist() == [[9] * 4, [7] * 4]
    assert levels(folder).shape == (2, 1, 224, 224)
    Image.fromarray(wide).save(Path(folder, "02.png"))
    assert levels(folder).shape == (3, 1, 2, 6)


@pytest.mark.slow
def test_mixed_sizes_go_to_one_that_the_models_accept(digits):
    sized = [
        np.kron(one, np.ones((n, n), np.uint8)) for one, n in zip(digits, (2, 1, 3), strict=False)
    ]
    assert dxkit.coverage("zoo:lenet1", save_folder(sized, Image.Image.save)).inputs == 3


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "kept"), [("png", 0.5), ("jpg", 0.9), ("png", 0)])
def test_a_damaged_file_is_named_skipped_and_counted(digits, suffix, kept, cli):
    folder = save_folder(digits[:4], Image.Image.save, suffix)
    cut(f"{folder}/01.{suffix}", kept)
    shutil.make_archive("all", "zip", folder)
    for seeds in (folder, "all.zip"):
        search = ["run", *MODELS, "--constraint", "linf:eps=99", "--out", "run", "--overwrite"]
        result = cli(*search, "--seeds", seeds)
        assert f"01.{suffix} cannot be read" in result.stderr
        assert "from 3 seeds" in result.stdout and "Skipped: 1 input" in result.stdout
        found = sorted((one.seed_index, one.seed_name) for one in dxkit.Run("run"))
        assert found == [(index, f"0{index}.{suffix}") for index in (0, 2, 3)]
    assert "cannot be read" in cli.refuses(*search, "--seeds", f"{folder}/01.{suffix}")


@pytest.mark.parametrize(
    "name", ["./a/{}.png", "/a/{}.png", "a\\{}.png", ".\\a\\{}.png", "../a//{}.png"]
)
def test_names_in_a_zip_are_those_that_it_unpacks_to(digits, name):
    archive = zipped([name.format(1), name.format(2), name.format("._1")], digits)
    seeds = Images().load(Path(archive))
    assert seeds.names == ["a/1.png", "a/2.png"] and seeds.labels == ["a", "a"]
    assert np.array_equal(levels(archive)[:, 0], digits[:2])


@pytest.mark.parametrize("stored_as", ["é".encode(), "éa".encode("cp437")])
def test_a_zip_need_not_say_how_its_names_are_encoded(digits, stored_as):
    write("x.zip", Path(zipped(["@@.png"], digits)).read_bytes().replace(b"@@.", stored_as + b"."))
    assert Images().load(Path("x.zip")).names[0].startswith("é")


@pytest.mark.parametrize(("field", "value", "cause"), [(8, 1, "password"), (10, 9, "Deflate64")])
def test_a_zip_that_cannot_be_unpacked_is_not_called_damaged(digits, field, value, cause):
    data = bytearray(Path(zipped(["a.png"], digits)).read_bytes())
    data[data.rindex(b"PK\1\2") + field] = value
    with pytest.raises(dxkit.InputError, match=cause):
        levels(write("x.zip", data))


HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(200)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: write("in/a.HEIC", HEIC), "a HEIC file"),
        (lambda: write("in/a.jpg", HEIC), "a HEIC file"),
        (lambda: write("in/a.png", bytes(128) + b"DICM"), "a DICOM file"),
        (lambda: Image.new("L", (28, 28)).save("in/a.nef", "TIFF"), "a camera raw file"),
        (lambda: write("in/a.png", b"version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda: tifffile.imwrite("in/a.tif", np.ones((9, 9, 3)), photometric="rgb"), "floats"),
        (lambda: tifffile.imwrite("in/a.tif", np.ones((9, 9), "f4")), "holds floats"),
        (lambda: tifffile.imwrite("in/a.tif", np.full((9, 9), -999, "i2")), "from -999 to"),
        (lambda: tifffile.imwrite("in/a.tif", np.full((9, 9), 10**6, "i4")), "to 1,000,000"),
    ],
)
def test_a_format_that_is_not_read_is_named(make, cause, cli):
    Path("in").mkdir()
    make()
    for seeds in ("in", str(next(Path("in").iterdir()))):
        assert cause in cli.refuses("coverage", "-m", "zoo:lenet1", "--inputs", seeds)


def test_a_pillow_without_avif_is_named(monkeypatch):
    monkeypatch.setattr("dxkit_image.formats.FORMATS", ("PNG",))
    (reason,) = Images().load(Path(write("a.avif", b"\0\0\0\x20ftypavif"))).skipped.values()
    assert "has no AVIF" in reason


def test_raw_files_beside_readable_ones_are_left_out_with_a_warning(digits, caplog):
    folder = save_folder(digits[:2], Image.Image.save)
    write("in/00.CR2", b"II*\0")
    seeds = Images().load(Path(folder))
    assert len(seeds) == 2 and not seeds.skipped
    assert "1 of the images are left out, such as 00.CR2: it is a camera raw" in caplog.text


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("save", [npy, lambda deep: save_folder(deep, Image.Image.save)])
def test_fewer_bits_in_16_are_stretched_with_a_warning(digits, bits, save, caplog):
    assert np.array_equal(levels(save(in_bits(digits[:3], bits)))[:, 0], digits[:3])
    assert f"read as {bits}-bit data" in caplog.text


@pytest.mark.parametrize("save", [npy, lambda deep: save_folder(deep, Image.Image.save)])
def test_dark_levels_that_were_scaled_to_16_bits_stay_dark(digits, save, caplog):
    dark = digits[:3] // 5
    assert np.array_equal(levels(save(in_bits(dark, 16)))[:, 0], dark) and not caplog.text


def test_12_bits_that_cannot_be_stretched_are_named(digits, caplog):
    levels(save_folder([in_bits(digits[0], 16), in_bits(digits[1], 12)], Image.Image.save))
    assert "1 of the 16-bit images come out nearly black, such as 01.png" in caplog.text
    tifffile.imwrite("in/01.tif", np.dstack([in_bits(digits[1], 14)] * 3), photometric="rgb")
    levels("in")
    assert "2 of the 16-bit images" in caplog.text


def test_what_is_ambiguous_takes_an_option():
    cube = np.arange(36, dtype=np.uint8).reshape(1, 3, 4, 3)
    np.savez("x.npz", train=cube, test=cube + 1)
    with pytest.raises(dxkit.InputError, match="key=NAME, from: train, test"):
        levels("x.npz")
    with pytest.raises(dxkit.InputError, match="layout=chw"):
        levels("x.npz", key="test")
    assert np.array_equal(levels("x.npz", key="test", layout="chw"), cube + 1)


def test_values_between_levels_are_rounded_with_a_warning(caplog):
    assert levels(np.full((1, 1, 1), 10.4 / 255)).item() == 10
    assert "rounded" in caplog.text


def test_images_of_zeros_and_ones_are_warned_of(digits, caplog):
    levels(digits[:3])
    assert not caplog.text
    levels((digits[:3] > 0).astype(np.uint8))
    assert "nearly black" in caplog.text


def huge_png(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return write("x.png", b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT")


def cut(name, keep=0.6):
    data = Path(name).read_bytes()
    return write(name, data[: int(len(data) * keep)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: cut(npy(d)), "x.npy cannot be read"),
        (lambda d: write("x.npy", b""), "x.npy cannot be read"),
        (lambda d: np.savez("x.npz", d) or cut("x.npz"), "x.npz cannot be read"),
        (lambda d: cut(write("x.idx", idx(d))), "x.idx is not a whole IDX file"),
        (lambda d: cut(write("x.gz", gzip.compress(idx(d)))), "x.gz is not a whole IDX file"),
        (lambda d: write("x.idx", struct.pack(">HBB3I", 0, 8, 3, 10**9, 28, 28)), "limit of 4 GiB"),
        (lambda d: huge_png(9000), "past the limit"),
        (lambda d: huge_png(90000), "past the limit"),
        (lambda d: npy(d.reshape(4, -1)), r"shape \[4, 784\]"),
        (lambda d: npy((d / 255 - 0.13) / 0.31), "normalise inside the model"),
        (lambda d: npy(d * np.array([1, 1, np.nan, 1])[:, None, None]), "Image 2 of x.npy"),
        (lambda d: npy(d.astype(np.int16) * 16), "save them as uint16"),
        (lambda d: npy(d > 0), "bool"),
        (lambda d: npy(d / 250), "just past white"),
        (lambda d: write("x.zip", b"PK"), "x.zip is damaged"),
    ],
)
def test_a_bad_file_is_named_as_it_is_loaded(digits, make, message):
    with pytest.raises(dxkit.InputError, match=message):
        Images().load(Path(make(digits[:4])))


@given(
    arrays(np.uint8, st.tuples(st.just(2), st.just(4), st.integers(1, 5), st.sampled_from([1, 3])))
)
def test_every_image_survives_the_store(images):
    domain = Images()
    records = list(domain.load(images))
    inputs = domain.to_tensor(records)
    back = [domain.decode(one) for one in domain.encode(inputs, records)]
    assert np.array_equal([np.asarray(one) for one in back], images)
    assert torch.equal(domain.snap(inputs + 0.001), inputs)


@pytest.mark.parametrize(
    "text",
    ['name,label\nce\u0301.png,2\n"a, b.png",7\n', "7.000000000000000000e+00\n2.0e+00\n"],
    ids=["quoted and decomposed names", "np.savetxt"],
)
def test_labels_as_other_programs_write_them(text, digits):
    Path("seeds").mkdir()
    for name, digit in zip(("a, b.png", "cé.png"), digits, strict=False):
        Image.fromarray(digit).save(f"seeds/{name}")
    Path("labels.csv").write_text(text, "utf-8")
    settings = {"labels": "labels.csv", "constraints": "linf:eps=128", "out": "run"}
    run = dxkit.run("zoo:lenet1", "seeds", oracle="truth", **settings)
    assert {one.seed_name: one.label for one in run} == {"a, b.png": 7, "cé.png": 2}
