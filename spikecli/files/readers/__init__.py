"""One reader per format. A file's first bytes tell its format, whatever its name."""

import importlib
import re
import struct
import zipfile

from spikecli.errors import InputError
from spikecli.files.contents import Contents, listed
from spikecli.files.readers.source import Source

PICKLE = (
    "holds pickled Python objects, which can run code and are never loaded; save a numeric array"
)
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "netcdf": rb"CDF[\x01\x02\x05]",
    "parquet": rb"PAR1[^\n,;\t ]|ARROW1\0",
    # HDF5 may follow a user block of 512 bytes, or of twice that, and so on.
    "hdf5": rb"(|.{512}|.{1024}|.{2048}|.{4096}|.{8192}|.{16384}|.{32768})\x89HDF\r\n",
    "matlab": rb".{124}(\0\x01IM|\x01\0MI)",
    "idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]",
    "matrix_market": rb"%%?MatrixMarket",
}
_TEXT_SIGNATURES = {
    "gct": rb"#1\.[23]\s*[\r\n]\d+\t\d+",
    "geo": rb"\"?!(Series_|Sample_|series_matrix)",
    # Its first line lists every input, and may be longer than the head.
    "featurecounts": rb"(\"?#[^\r\n]*[\r\n]+)*\"?Geneid\W+Chr\W+Start\W+End\W+Strand\W+Length"
    rb"|# Program:featureCounts[^\r\n]*\Z",
}
_NOT_READ = {
    rb"\x80[\x02-\x05]": PICKLE,
    rb"\xd0\xcf\x11\xe0": "is an old or encrypted Excel file; save it as .xlsx or .csv",
    rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]": "is an R data file; save the matrix with write.csv",
    rb"\$FL[23]@|<stata_dta>|HEADER RECORD\*": "is an SPSS, Stata or SAS file; export it as .csv",
    rb".{344}n\+1\0": "is a NIfTI image; save its array as .npy",
    rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*": "is a picture; save its array as .npy",
    rb"%PDF-": "is a PDF document; save the table as .csv",
    rb"\x28\xb5\x2f\xfd": "is compressed with Zstandard; unpack it first",
    rb".{257}ustar[\0 ]": "is a tar archive; unpack it first",
    rb"\s*<(\?xml|!(?i:doctype)|html)": "is a web page or XML; save the table as .csv or .xlsx",
    rb"\s*(\{\s*\"|\[\s*[\[{])": "is JSON; save the matrix as .csv or .npy",
    rb"##TITLE=.*##JCAMP": "is a JCAMP-DX spectrum; export the spectra as one table",
    rb"version https://git-lfs": "is a Git LFS pointer; fetch the file with 'git lfs pull'",
}
_TABLES = ("text", "workbook", "gct", "geo", "featurecounts")
_UNNAMED = ("npy", "idx", "matrix_market", "parquet", "text", "gct", "geo", "featurecounts")
_SHARED = {"npy": "npy", "npz": "npy"} | dict.fromkeys(_TEXT_SIGNATURES, "expression")
"""The module of each format that shares one. Its reader there is `read_<format>`."""
_BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".h5ad", ".nc", ".parquet", ".xlsx")


def read_contents(source: Source) -> Contents:
    name, layout = _format(source), source.layout
    if name in _UNNAMED:
        source.require_unnamed()
    if name not in _TABLES:
        if (layout.header, layout.labels, layout.decimal_comma) != (None, None, None):
            raise InputError("has its layout fixed, so only transpose and pixels apply", "layout")
        for word in sorted(layout.missing_words) if layout.role == "data" else ():
            raise InputError(f"holds numbers alone, and '{word}' is not one", "missing")
    # Imported by name, so that only this format's library is loaded.
    module = importlib.import_module(f"{__name__}.{_SHARED.get(name, name)}")
    return getattr(module, f"read_{name}" if name in _SHARED else "read")(source)


def _format(source: Source) -> str:
    """The name of the format of `source`."""
    if source.path.is_dir():
        return "tenx"
    head, suffix = source.head, source.path.suffix.lower()
    if not head:
        raise InputError("the file is empty")
    if head.startswith(b"PK\x03\x04"):
        return _zip_format(source)
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    ascii_head = head.translate(None, b"\0" + bytes(range(128, 256)))  # whatever the encoding
    for name, signature in _TEXT_SIGNATURES.items():
        if re.match(signature, ascii_head):
            return name
    if _is_matlab_4(head):
        return "matlab"
    for signature, problem in _NOT_READ.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(problem)
    if suffix in (".pkl", ".pickle"):
        raise InputError(PICKLE)
    if suffix in (".h5", ".hdf5") and b"\0" in head:
        return "hdf5"  # its user block may be longer than the head
    if suffix in _BINARY_SUFFIXES and (b"\n" not in head or b"\0" in head):
        raise InputError(f"the file is truncated, or is not a {suffix} file")
    return "text"


def _zip_format(source: Source) -> str:
    with source.open() as stream, zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
    if any(name.endswith(".pkl") for name in names):
        raise InputError(PICKLE)
    if any(name.endswith(".npy") for name in names):
        return "npz"
    if "content.xml" in names or "xl/workbook.bin" in names:
        raise InputError("is an OpenDocument or binary workbook; save it as .xlsx or .csv")
    if any(name.startswith("xl/") for name in names):
        return "workbook"
    raise InputError(f"is a zip archive of {listed(names, 3)}; unpack it first")


def _is_matlab_4(head: bytes) -> bool:
    """It has no signature: five integers give a type, a shape and the length of a name."""
    for order in "<>" if len(head) > 20 else "":
        code, _, _, imaginary, length = struct.unpack(f"{order}5I", head[:20])
        name = head[20 : 20 + length]
        if code < 1053 and imaginary < 2 and re.fullmatch(rb"\w+\0", name):
            return True
    return False
