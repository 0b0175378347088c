import json
import re

import cv2
import numpy as np
import pytest

from rewarp.cli.matrices import read_matrix

MATRIX = np.array([[0.5, -0.25, 1200], [0.125, 2, -7.5]])


@pytest.mark.parametrize(
    "text",
    [
        "0.5 -0.25 1200\n0.125 2 -7.5",
        "\ufeff0.5,-0.25,1200\r\n0.125,2,-7.5\r\n\r\n",
        "0.5, -0.25, 1200,\n0.125, 2, -7.5,\n",
        '"0.5","-0.25","1200"\n"0.125","2","-7.5"\n',
        "0,5;-0,25;1200\n0,125;2;-7,5\n;;\n",
        "sep=;\n0.5;-0.25;1200\n0.125;2;-7.5\n",
        '"0,5","-0,25",1200\n"0,125",2,"-7,5"\n',
        "0,5\t-0,25\t1200\n0,125\t2\t-7,5\n",
        "0,5 -0,25 1200\n0,125 2 -7,5\n",
        "0.5\t\N{MINUS SIGN}0.25\t1.2E+03\n  .125\t+2\t\N{MINUS SIGN}7.5\n",
        "# camera 1 to camera 2\n0.5 -0.25 1200  # x\n\n0.125 2 -7.5\n",
        "Transform (2 x 3), saved in 2024\n\na,b,t\n0.5,-0.25,1200\n0.125,2,-7.5\n",
        "x,0.5,-0.25,1200\ny,0.125,2,-7.5\n",
        "0.5,-0.25,1200,checked\n0.125,2,-7.5,checked\nTotal,,\n",
        ",0,1,2\n0,0.5,-0.25,1200\n1,0.125,2,-7.5\n",
        "0.5,-0.25,1200,0.125,2,-7.5",
        "0.5;-0.25;1200;0.125;2;-7.5",
        "0.5 -0.25 1200; 0.125 2 -7.5",
        "M = [0.5, -0.25, 1200;\n     0.125, 2, -7.5];",
        str(MATRIX),
        repr(MATRIX.astype(np.float32)),
        repr([list(row) for row in MATRIX]),
        json.dumps({"matrix": MATRIX.tolist()}, indent=2),
        json.dumps(MATRIX.ravel().tolist(), indent=2),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "m").write_bytes(text.removeprefix("\ufeff" * (encoding == "utf-16")).encode(encoding))
    np.testing.assert_array_equal(read_matrix(str(tmp_path / "m")), MATRIX)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json", "npy", "txt"])
def test_as_libraries_save_it(tmp_path, suffix):
    path, matrix = str(tmp_path / f"m.{suffix}"), np.vstack([MATRIX / 3, [1e-5, 0, 1]])
    if suffix in ("npy", "txt"):
        (np.save if suffix == "npy" else np.savetxt)(path, matrix)
    else:
        storage = cv2.FileStorage(path, cv2.FILE_STORAGE_WRITE)
        storage.write("H", matrix)
        storage.release()
    np.testing.assert_array_equal(read_matrix(path), matrix)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "no numbers"),
        (b"1 0 5\n0 1", "rows have 3, 2 numbers"),
        (b"1\n0\n0\n1\n5\n6\n", "each row on a line"),
        (b"1 0 5\n0 1 O\n0 0 1", "line 2 has 'O'"),
        (b"1 0 5\n0 1 6\nnan nan nan", "line 3 has 'nan'"),
        (b"1,0,5\n0,1,6\n#N/A,#N/A,1", "line 3 has '#N/A'"),
        (b"1,0,5\n0,1,6\nx,y,1", "line 3 has 'x'"),
        (b"nan nan nan\n1 0 5\n0 1 6", "line 1 has 'nan'"),
        (b"[[1, 0, 5], [0, 1, 6], [0, null, 1]]", "has 'null'"),
        (b"1,,5\n0,1,6", "line 1 has ''"),
        (b"1;0;1,200\n0;1;0", "'1,200', whose comma is ambiguous"),
        (b"0,5;0;1.200\n0;1;0", "ambiguous"),
        (b"0,1,2\n1,0,5\n0,1,6", "could number the columns"),
        ("1 0 5\n0 1 6".encode("utf-16-le"), "UTF-8"),
        (b"M =\n\n   1.0e+03 *\n\n    0.0010   0    1.2000\n    0    0.0010    0.0100", "line 3 has a common factor"),
        (b'transform="matrix(1 0 0 1 20 10)"', "line 1 has SVG's"),
        (b'{"H": [[1, 0, 5], [0, 1, 6]], "shape": [480, 640, 3]}', "several named lists"),
        (b"rotation: [0.1, 0.2, 0.3]\ntranslation: [1, 2, 3]", "several named lists"),
    ],
)
def test_nothing_is_guessed(tmp_path, contents, message):
    (tmp_path / "m").write_bytes(contents)
    with pytest.raises(ValueError, match=re.escape(message)):
        read_matrix(str(tmp_path / "m"))


def test_a_missing_file():
    with pytest.raises(ValueError, match="no such file"):
        read_matrix("matrix.txt")
