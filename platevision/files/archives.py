"""Zip archives, which is what workbooks and NumPy's .npz files are."""

import zipfile
import zlib

# What zipfile raises for a damaged one. RuntimeError is for a header that names a password, or an unknown method.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
