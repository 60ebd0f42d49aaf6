from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import WritePort
from pickwatch.settings import HTTP_ADDRESS


def reset(tag: str, *, selector: str | None = None, server: WritePort = HTTP_ADDRESS) -> None:
    """Forget the decisions and labels of a tag. This cannot be undone.

    Example: pickwatch reset v2 --selector shop/tool

    Args:
        tag: The tag to start afresh.
        selector: Only this selector. By default, each that has the tag.
    """
    for series in Client(server, retries=0).reset(tag, selector):
        print(f"forgot {series.tag!r} of {series.selector!r}")
