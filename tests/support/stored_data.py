"""Searching the bytes of a scratch home's data directory."""


def list_files_containing(home, text):
    """Return the names of the data files that contain `text`, in any letter case."""
    paths = (path for path in home.data_directory.rglob("*") if path.is_file())
    return sorted(path.name for path in paths if text.lower().encode() in path.read_bytes().lower())
