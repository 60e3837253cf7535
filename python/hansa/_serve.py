"""A site or a worker in this process. docs/sites.md has the rules that a site keeps to."""

import contextlib
from typing import Any

from hansa._data import Arrays, Feed
from hansa._examples import ExampleReader
from hansa._job import Job
from hansa._parts import attach_parts, is_torch_module, pytorch_bridge
from hansa._texts import reader_of_texts
from hansa.errors import UsageError


def _lend_frozen(job: Job, model: Any) -> ExampleReader:
    """Gives a reader that names the parts of an example as the model does."""
    if model is None:
        return ExampleReader(takes_arrays=True)
    if not is_torch_module(model):
        raise UsageError(
            "a site's model is a torch.nn.Module, whose frozen weights then need not be sent\n"
            "  hint: leave it out, since the coordinator chooses what to train"
        )
    training = pytorch_bridge()
    module = training.unwrapped(model)
    training.attach_frozen(job, module)
    reader: ExampleReader = training.reader_of_examples(module, None)
    return reader


def run_server(job: Job, options: dict[str, Any], progress: bool) -> None:
    """Until Ctrl-C."""
    for keyword, value in options.items():
        job.set(keyword, value)
    job.is_server = True
    with contextlib.suppress(KeyboardInterrupt):
        job.run(progress)


def serve(*data: Any, model: Any = None, progress: bool = True, **options: Any) -> None:
    """Runs a site on this data until Ctrl-C. `hansa serve --help` lists the options.

    The data is a path, a frame, the arrays `x, y`, named columns or a Dataset. With a `tokenizer`,
    and perhaps a `sequence_length`, it is a list of strings or chats, each of which is one row.
    With no data, this is a worker.

    If `model` is a torch.nn.Module, its frozen weights are used in place of the coordinator's
    wherever they are the same, and those are then not sent.
    """
    rows = data[0] if len(data) == 1 else data or options.pop("data", None)
    texts = reader_of_texts(options, is_private=True, splits=False)
    if texts is not None and rows is None:
        raise UsageError("a tokenizer needs the site's texts; a worker is sent tokens")
    with Job("serve") as job:
        examples = _lend_frozen(job, model)
        read, feed = texts or examples, Feed(job, options)
        for option, given in (("data", rows), ("test", options.pop("test", None))):
            if given is not None:
                feed.add(option, found := read(given))
                if isinstance(found, Arrays) and "client" in found:
                    raise UsageError("a site is one client, so give it only that client's rows")
        if texts is not None:
            options["tokens"] = texts.description()
        attach_parts(job, options)
        run_server(job, options, progress)
