"""What an engine or a compiler needs in order to read the source of a function."""

from ._source._bytecode import only_passes_values
from ._source._compiling import bare, compile_like, enclosing_class
from ._source._depth import with_room
from ._source._finding import find_definition, set_definition, versions_of_source

__all__ = [
    "bare",
    "compile_like",
    "enclosing_class",
    "find_definition",
    "only_passes_values",
    "set_definition",
    "versions_of_source",
    "with_room",
]
