from pathlib import Path
from typing import Annotated

from typer import Option

from triagewatch.commands import options
from triagewatch.output.progress import progress_bars


def predict(
    file: options.File,
    model: options.ModelFolder,
    text: options.TextColumns = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write here.", show_default="standard output")
    ] = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
) -> None:
    """Write a file's rows as CSV, with each one's predicted class and probabilities."""
    from classifier.serving.classifier import Classifier
    from triagewatch.files.columns import Columns
    from triagewatch.output.metrics import remark_on_rows
    from triagewatch.settings import load_settings
    from triagewatch.workflows.train_and_predict import FileJob

    classifier = Classifier.load(model, load_settings(threads=threads).threads)
    with progress_bars() as progress:
        job = FileJob(file, Columns(text, encoding=encoding), progress)
        job.predict(classifier, out)
    remark_on_rows(job.problems)
