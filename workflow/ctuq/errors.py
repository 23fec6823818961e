"""The one kind of error that is shown without a traceback."""


class InputError(ValueError):
    """Something that the user can put right. The message names the cause and the cure."""


# The start of the line that reports an InputError. The launcher picks these out of Snakemake's output.
PREFIX = "ctuq: error: "
