"""`--config`: a TOML file of `track`'s options, and of named sources with options of their own."""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
from click.core import ParameterSource

from engines.errors import PosestreamError

#: The options that a source may have to itself.
OWN_OPTIONS = (
    *("output", "background", "size", "fps", "start", "end", "loop"),
    *("min-score", "min-height", "max-people", "smooth"),
)

Options = dict[str, Any]


def read_config(file: Path, context: click.Context) -> tuple[Options, dict[str, Options]]:
    """The file's options that the command line has not set, and each named source's own, with its `source`."""
    import tomli

    try:
        document = tomli.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise PosestreamError(f"{file}: not TOML in UTF-8: {error}") from None
    known = {max(option.opts, key=len)[2:]: option for option in context.command.params if option.opts[0][0] == "-"}
    del known["config"]
    _check_keys(document, [*known, "sources"], str(file))
    tables, sources = document.pop("sources", {}), {}
    if not (isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values())):
        raise PosestreamError(f"{file}: each source is a table with a name, such as [sources.door]")
    for name, table in tables.items():
        place = f"{file}: source {name}"
        _check_keys(table, [*OWN_OPTIONS, "source"], place)
        if "source" not in table:
            raise PosestreamError(f'{place}: needs a line such as source = "rtsp://camera/live"')
        location = _text(table.pop("source"), f"{place}: source")
        sources[name] = _converted(table, known, context, place) | {"source": location}
    shared = _converted(document, known, context, str(file)).items()
    return {
        key: value for key, value in shared if context.get_parameter_source(key) is ParameterSource.DEFAULT
    }, sources


def _check_keys(table: Options, known: Collection[str], place: str) -> None:
    for key in table:
        if key not in known:
            likely = get_close_matches(key, known, 1, 0.75)
            hint = f"did you mean {likely[0]}?" if likely else f"the keys here are {', '.join(sorted(known))}"
            raise PosestreamError(f"{place}: unknown key {key!r}; {hint}")


def _converted(table: Options, known: dict[str, click.Parameter], context: click.Context, place: str) -> Options:
    """Values are read as on the command line."""
    options = {}
    for key, value in table.items():
        option, where = known[key], f"{place}: {key}"
        texts = [_text(each, where) for each in (value if option.multiple and isinstance(value, list) else [value])]
        try:
            options[str(option.name)] = option.type_cast_value(context, texts if option.multiple else texts[0])
        except click.BadParameter as error:
            raise PosestreamError(f"{where}: {error.message}") from None
    return options


def _text(value: object, place: str) -> str:
    """With each `${NAME}` taken from the environment. In a URL's login, any character may be in it."""
    if isinstance(value, list | dict):
        raise PosestreamError(f"{place}: takes one value")

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise PosestreamError(f"{place}: the environment variable {found[1]} is not set")
        in_login = re.search(r"://[^/]*$", text[: found.start()]) and re.match(r"[^/]*@", text[found.end() :])
        return quote(os.environ[found[1]], safe="") if in_login else os.environ[found[1]]

    return re.sub(r"\$\{(\w+)\}", variable, text := str(value))
