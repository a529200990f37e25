"""Bytes to text."""

from regdsl.errors import Error

_USUAL = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def encoding_of(data: bytes) -> str:
    """ASCII, UTF-8, UTF-16 or Windows-1252."""
    import chardet

    if (name := chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_USUAL)["encoding"]) is None:
        raise Error("this is a binary file, not text")
    return name


def with_plain_ends(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def decode(data: bytes, encoding: str | None = None) -> str:
    name = encoding or encoding_of(data)
    try:
        return data.decode(name).removeprefix("\ufeff")
    except LookupError:
        raise Error(f"no encoding is called {name}", "examples are utf-8, cp1251 and shift_jis") from None
    except UnicodeError:
        raise Error(f"this is not text in the encoding {name}", "save it as UTF-8") from None
