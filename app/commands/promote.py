from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import WritePort
from pickwatch.settings import HTTP_ADDRESS


def promote(tag: str, *, selector: str | None = None, server: WritePort = HTTP_ADDRESS) -> None:
    """Make a tag the baseline that the others are compared with.

    Example: pickwatch promote v2

    Args:
        tag: The new baseline.
        selector: Only this selector. By default, each that has the tag.
    """
    for series in Client(server).promote(tag, selector):
        print(f"{series.tag!r} is now the baseline of {series.selector!r}")
